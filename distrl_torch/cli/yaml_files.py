"""Read Hydra's config files as editors save them."""

import re
from pathlib import Path

from hydra._internal.core_plugins import file_config_source
from hydra.plugins.config_source import ConfigLoadError, ConfigResult
from omegaconf import OmegaConf

from ..errors import UsageError

PACKAGE_DIRECTIVE = re.compile(r"(?:[ \t]*(?:#.*|%.*|---.*)?\n)*?(?:---)?[ \t]*#\s*@package[ \t]+(\S+)")
"""`# @package NAME`, anywhere before the first value."""


class FileConfigSource(file_config_source.FileConfigSource):
    """Hydra's own misses `# @package` after a byte-order mark, a comment or `---`.

    Launchers pickle the sources, so this also applies in their workers. Hydra's registry requires the name.
    """

    def load_config(self, config_path: str) -> ConfigResult:
        path = Path(self.path, self._normalize_file_name(config_path))
        if not path.exists():
            raise ConfigLoadError(f"Config not found : {path}")
        try:
            text = path.read_text("utf-8-sig")
        except UnicodeDecodeError:
            raise UsageError(f"{path} is not encoded as UTF-8: save it as UTF-8.") from None
        directive = PACKAGE_DIRECTIVE.match(text)
        header = {"package": directive[1] if directive else None}
        return ConfigResult(self.provider, f"{self.scheme()}://{self.path}", OmegaConf.load(path), header)
