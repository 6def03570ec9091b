"""Finds, downloads and verifies the pretrained encoder of a second stage. No request holds a post."""

import hashlib
import shutil
from collections.abc import Iterator
from pathlib import Path

from monitor.errors import ModelError
from monitor.models.description import TOKENIZER, WEIGHTS, EncoderReference, describe_shipped

CONFIG = "config.json"
FILES = (CONFIG, TOKENIZER, WEIGHTS)
PROBE_TIMEOUT_SECONDS = 5


def get_shipped_encoders() -> list[EncoderReference]:
    return [description.second_stage.encoder for description in describe_shipped() if description.second_stage]


def find_encoder(encoder: EncoderReference, encoder_directory: Path | None) -> Path | None:
    """Return the directory of the encoder's files, or None if they have yet to be downloaded."""
    if encoder_directory:
        directory = encoder_directory.expanduser() / encoder.name
        if not all((directory / name).is_file() for name in FILES):
            raise ModelError(
                f"{directory} must hold {', '.join(FILES)}. "
                "Fill encoder_directory with `monitor models fetch --output DIRECTORY` on a connected machine."
            )
        return directory
    from huggingface_hub import try_to_load_from_cache

    paths = [try_to_load_from_cache(encoder.name, name, revision=encoder.revision) for name in FILES]
    return Path(str(paths[0])).parent if all(isinstance(path, str) for path in paths) else None


def download_encoder(encoder: EncoderReference) -> Path:
    """Download the encoder into Hugging Face's cache, and return its directory."""
    from huggingface_hub import get_hf_file_metadata, hf_hub_download, hf_hub_url

    try:
        # hf_hub_download retries for minutes, so one request with a timeout goes first.
        get_hf_file_metadata(hf_hub_url(encoder.name, CONFIG, revision=encoder.revision), timeout=PROBE_TIMEOUT_SECONDS)
        paths = [hf_hub_download(encoder.name, name, revision=encoder.revision) for name in FILES]
    except Exception as error:  # the hub's client raises its own errors, its HTTP library's and the file system's
        cause = error.strerror if isinstance(error, OSError) and error.strerror else type(error).__name__
        raise ModelError(
            f"Cannot download {encoder.name} from huggingface.co ({cause}). "
            "Check the connection and that HF_HOME is writable, or set encoder_directory."
        ) from error
    return Path(paths[0]).parent


def fetch_encoder(encoder: EncoderReference, encoder_directory: Path | None) -> Path:
    return find_encoder(encoder, encoder_directory) or download_encoder(encoder)


def compute_digest(*paths: Path) -> str:
    """Return one SHA-256 digest of the files' digests."""
    combined = hashlib.sha256()
    for path in paths:
        with path.open("rb") as file:
            combined.update(hashlib.file_digest(file, "sha256").digest())
    return combined.hexdigest()


def verify_encoder(encoder: EncoderReference, directory: Path) -> None:
    """Raise unless `directory` holds the pinned files: an adapter on other weights would silently score wrongly."""
    if compute_digest(*(directory / name for name in FILES)) != encoder.digest:
        raise ModelError(
            f"The files in {directory} are not those of {encoder.name} at revision {encoder.revision[:12]}. "
            "Delete them, and run `monitor models fetch`."
        )


def _copy_files(directory: Path, target_directory: Path) -> Path:
    try:
        target_directory.mkdir(parents=True, exist_ok=True)
        for name in FILES if not target_directory.samefile(directory) else ():
            shutil.copyfile(directory / name, target_directory / name)
    except OSError as error:
        raise ModelError(f"Cannot write {target_directory}: {error.strerror}. Give another --output.") from error
    return target_directory


def fetch_shipped_encoders(encoder_directory: Path | None, output_directory: Path | None) -> Iterator[tuple[str, Path]]:
    """Yield the name and directory of each verified encoder. `output_directory` gets `encoder_directory`'s layout."""
    for encoder in get_shipped_encoders():
        directory = fetch_encoder(encoder, None if output_directory else encoder_directory)
        verify_encoder(encoder, directory)
        yield encoder.name, _copy_files(directory, output_directory / encoder.name) if output_directory else directory
