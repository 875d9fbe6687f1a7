"""Finding a font that can draw a class's name."""

from __future__ import annotations

import logging
from functools import lru_cache

from PIL import ImageFont

log = logging.getLogger(__name__)

# Pillow looks for these among the system's fonts. Its own has little more than ASCII.
_FILES = (
    *("DejaVuSans.ttf", "NotoSansCJK-Regular.ttc", "wqy-microhei.ttc", "wqy-zenhei.ttc", "DroidSansFallbackFull.ttf"),
    *("Arial Unicode.ttf", "Hiragino Sans GB.ttc", "arial.ttf", "msyh.ttc", "malgun.ttf"),
)
_NOT_A_CHARACTER = "\uffff"


def font_for(text: str, size: int) -> ImageFont.FreeTypeFont:
    """Return the first font that has every character. With none, warn, and return one that draws boxes for some."""
    for file in (None, *_FILES):
        font = _load(file, size)
        if font and all(_glyph(font, each) != _glyph(font, _NOT_A_CHARACTER) for each in set(text) - {" "}):
            return font
    log.warning("No font here can draw '%s' in the legend. For Chinese, install Noto Sans CJK (fonts-noto-cjk).", text)
    return ImageFont.load_default(size)  # type: ignore[return-value]


@lru_cache(maxsize=None)
def _load(file: str | None, size: int) -> ImageFont.FreeTypeFont | None:
    try:
        return ImageFont.truetype(file, size) if file else ImageFont.load_default(size)  # type: ignore[return-value]
    except OSError:
        return None


@lru_cache(maxsize=4096)
def _glyph(font: ImageFont.FreeTypeFont, character: str) -> bytes:
    return bytes(font.getmask(character))
