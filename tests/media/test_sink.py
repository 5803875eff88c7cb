from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from support import list_files, load_image, make_quadrants, save_image

from rmvit import OptionError
from rmvit.core.frame import RGB
from rmvit.core.output_paths import OutputPath
from rmvit.media.factory import open_sink, open_source
from rmvit.media.sink import SinkConfig


def create_config(output_name, **options):
    source = open_source(save_image("in.png", make_quadrants()))
    output = OutputPath.parse(Path(output_name))
    return SinkConfig.for_output(output, source, quality=70, threads=1, **options)


@pytest.mark.parametrize(("output", "filename"), [("a.png", "a.png"), ("a%02d.PNG", "a00.PNG")])
def test_output_exists_only_after_publish(output, filename):
    config, alpha = create_config(output, content="matte"), make_quadrants()[..., 0]
    (frame,) = config.source.read_frames(RGB)
    with closing(open_sink(config)) as sink:
        sink.write(replace(frame, alpha=alpha))
        sink.finish()
        assert not Path(filename).exists()
        sink.publish()
    assert np.array_equal(load_image(filename), alpha)


@pytest.mark.parametrize("output", ["out.png", "%d.png", "out.gif"])
def test_close_deletes_unpublished_output(output):
    config = create_config(output)
    (frame,) = config.source.read_frames(RGB)
    with closing(open_sink(config)) as sink:
        sink.write(replace(frame, alpha=make_quadrants()[..., 0]))
        sink.finish()
    assert list_files() == ["in.png"]


def test_for_output_rejects_unsupported_extension():
    with pytest.raises(OptionError, match=r"output format from out\.xyz: use \.mp4"):
        create_config("out.xyz")
