"""ConfigMaps and Secrets as the kubelet lays them out in a pod."""

import secrets
import shutil


def project(folder, files):
    """Writes `files`, texts by relative path, into a new dot folder, and swaps `..data` to it."""
    version, data = folder / f"..2026_{secrets.token_hex(4)}", folder / "..data"
    version.mkdir(parents=True)
    for name, text in files.items():
        (version / name).parent.mkdir(exist_ok=True)
        (version / name).write_text(text)
    old = data.resolve() if data.exists() else None
    (folder / "..data_tmp").symlink_to(version.name)
    (folder / "..data_tmp").rename(data)
    for entry in version.iterdir():
        if not (folder / entry.name).is_symlink():
            (folder / entry.name).symlink_to(f"..data/{entry.name}")
    for entry in folder.iterdir():
        if not entry.exists():
            entry.unlink()
    if old:
        shutil.rmtree(old)
