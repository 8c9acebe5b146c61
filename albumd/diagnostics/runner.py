"""The sequence of all checks."""

from collections.abc import Callable, Iterator

from albumd.config import AppPaths, ImmichSettings, load_settings
from albumd.db.queries.decisions import reconcile_journal
from albumd.db.sqlite_version import UnsupportedSqliteError
from albumd.diagnostics.directories import check_output_directory, check_watch_limit, check_watch_roots
from albumd.diagnostics.index import check_data_directory, check_index, diagnose_index_error
from albumd.diagnostics.models import check_models
from albumd.diagnostics.result import CheckResult
from albumd.errors import AlbumdError, UsageError
from albumd.library.daemon_state import is_restart_required
from albumd.library.session import Library


def run_checks(
    app_paths: AppPaths, check_immich: Callable[[AppPaths, ImmichSettings], str] | None = None
) -> Iterator[CheckResult]:
    """Yield the result of every check, in dependency order.

    `check_immich` returns a description of the connection or raises AlbumdError. It runs if `[immich] url` is set.
    """
    try:
        settings = load_settings(app_paths)
    except UsageError as error:
        yield CheckResult("PROBLEM", "settings", str(error), ("Fix that, and run this again for the other checks.",))
        return
    suffix = "" if app_paths.config_path.exists() else " does not exist, so the defaults are in use"
    yield CheckResult("ok", "settings", f"{app_paths.config_path}{suffix}")
    try:
        with Library.open(app_paths, settings) as library:
            if is_restart_required(library):
                yield CheckResult("warning", "settings", "They have changed since the daemon started", ("Restart it.",))
            yield check_index(library)
            with library.db.begin_write() as connection:
                reconcile_journal(connection)  # bit rot changes neither the journal's size nor its mtime
            yield from check_watch_roots(library)
            yield from check_watch_limit(library)
    except UnsupportedSqliteError as error:
        yield CheckResult("PROBLEM", "SQLite", str(error))
    except AlbumdError as error:
        yield diagnose_index_error(app_paths, error)
    yield from check_data_directory(app_paths)
    yield from check_output_directory(settings)
    yield check_models(settings)
    if check_immich and settings.immich.url:
        try:
            yield CheckResult("ok", "Immich", check_immich(app_paths, settings.immich))
        except AlbumdError as error:
            yield CheckResult("PROBLEM", "Immich", str(error))
