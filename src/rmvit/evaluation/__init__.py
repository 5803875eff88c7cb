"""Scores predicted mattes against labeled clips."""
