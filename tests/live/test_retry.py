from unittest.mock import Mock

import pytest

from rmvit.live.retry import RetryingTask


def create_failing_task(failure_count, becomes_healthy=True, is_retryable=True):
    errors = [OSError("rtmp://host/secret")] * failure_count

    def run_attempt():
        if becomes_healthy:
            task.mark_healthy("connected")
        if errors:
            raise errors.pop()

    task = RetryingTask("source", run_attempt, is_retryable)
    return task


@pytest.fixture
def stop_event():
    return Mock(is_set=lambda: False)


def test_backoff_doubles_up_to_its_limit_and_logs_no_foreign_message(stop_event, caplog):
    create_failing_task(6).run(stop_event)
    assert [call.args[0] for call in stop_event.wait.call_args_list] == [0.5, 1, 2, 4, 8, 8]
    assert "source failed (OSError); retrying in 0.5 s" in caplog.messages
    assert "secret" not in caplog.text


@pytest.mark.parametrize("options", [{"becomes_healthy": False}, {"is_retryable": False}])
def test_failure_is_raised_at_startup_or_if_not_retryable(stop_event, options):
    with pytest.raises(OSError, match="secret"):
        create_failing_task(1, **options).run(stop_event)
    stop_event.wait.assert_not_called()
