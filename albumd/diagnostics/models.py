"""The check that a worker can start and load every model."""

from albumd.config import Settings
from albumd.diagnostics.result import CheckResult
from albumd.errors import AlbumdError
from albumd.resources import BUILT_IN_MODELS_DIRECTORY
from albumd.workers.pool import WorkerPool


def check_models(settings: Settings) -> CheckResult:
    """Load the models in a worker, so that a library that crashes on this CPU is reported too."""
    directory = settings.models.dir
    try:
        with WorkerPool(1, models_directory=directory) as pool:
            model_count = pool.submit("albumd.diagnostics.model_job:verify_models").result()
    except AlbumdError as error:
        copy_hint = f"Copy the files of {BUILT_IN_MODELS_DIRECTORY} there, or remove [models] dir."
        hint = copy_hint if directory else "In a checkout: pip install --force-reinstall ."
        return CheckResult("PROBLEM", "models", str(error), (hint,))
    return CheckResult("ok", "models", f"All {model_count} load from {directory or BUILT_IN_MODELS_DIRECTORY}")
