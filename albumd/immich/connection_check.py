"""The check of the connection, for `albumd doctor`."""

from albumd.config import AppPaths, ImmichSettings


def check_connection(app_paths: AppPaths, settings: ImmichSettings) -> str:
    """Describe the server. Raise AlbumdError if it is unreachable or unsupported, or if the API key is unusable."""
    from albumd.immich.client import open_client  # `doctor` imports this module even without `[immich]`.

    with open_client(app_paths, settings) as client:
        version, _ = client.check_access()
    return f"{settings.url} runs version {version}, and the API key has the required permissions"
