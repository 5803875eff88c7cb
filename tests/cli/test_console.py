import logging

import pytest

from rmvit.cli.console import configure_logging


@pytest.fixture
def logger():
    package_logger = logging.getLogger("rmvit")
    yield logging.getLogger("rmvit.example")
    package_logger.handlers, package_logger.propagate = [], True
    package_logger.setLevel(logging.NOTSET)


@pytest.mark.parametrize(("verbose", "debug_line"), [(False, ""), (True, "detail\n")])
def test_configure_logging_prints_each_record_once_and_escaped(logger, capsys, verbose, debug_line):
    configure_logging()
    configure_logging(verbose)
    logger.debug("detail")
    logger.info("opened %s", "a\x1b\n.mp4")
    assert capsys.readouterr().err == debug_line + "opened a\\x1b\\n.mp4\n"
