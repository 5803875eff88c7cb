import json
from pathlib import Path
from xml.etree import ElementTree

from support import list_files, run_cli, write_video


def test_bench_json_and_chart_match_printed_report():
    outputs = ["--json", "out.json", "--chart", "out.svg"]
    process = run_cli("bench", write_video("in.mp4"), "--frames", 12, "--downsample", 1, *outputs)
    report = json.loads(Path("out.json").read_text())
    assert report["size"] == "64x48" and list(report["results"]) == [
        "Matter.alpha",
        "Matter.cutout",
    ]
    assert f"{report['results']['Matter.alpha']['FPS']:.2f}" in process.stdout
    assert list(report["stages"]["rmvit"]) == ["decode", "shrink", "network", "composite", "encode"]
    assert report["files"]["rmvit"]["frames"] == 12  # more than the video has
    labels = [text.text for text in ElementTree.parse("out.svg").iterfind(".//{*}text")]
    assert f"{report['files']['rmvit']['FPS']:.0f}" in labels
    assert list_files() == ["in.mp4", "out.json", "out.svg"]
