from support import load_image, run_cli, write_labeled_dataset


def test_samples_command_writes_frames_and_mattes():
    result = run_cli("samples", "tiny", "sheet.png", "--data", write_labeled_dataset("set"))
    assert result.returncode == 0
    sheet = load_image("sheet.png")
    assert sheet.shape[0] == 2 * 184 and sheet[184:].max() == 255
