from remedies.conftest import assert_same, session  # noqa: F401
