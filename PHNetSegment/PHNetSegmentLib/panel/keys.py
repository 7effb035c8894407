"""The panel's keys."""

from __future__ import annotations

import qt
import slicer

from PHNetSegmentLib.panel.section import Widget

_FOCUS_CHANGED = "focusChanged(QWidget*,QWidget*)"


class Keys:
    """Shortcuts that work while `box` is visible.

    A text field keeps letters to itself. Lists and combo boxes do not, although a letter picks
    their items, so there the letters are switched off. The list of `organs` is the exception:
    one picks an organ in it, and then presses A.
    """

    def __init__(self, box: Widget, organs: Widget) -> None:
        self._box, self._organs = box, organs
        self._shortcuts: dict[str, Widget] = {}
        slicer.app.connect(_FOCUS_CHANGED, self._follow_focus)

    def add(self, key: str) -> Widget:
        shortcut = self._shortcuts[key] = qt.QShortcut(self._box)
        shortcut.setAutoRepeat(False)
        shortcut.setKey(qt.QKeySequence(key))
        return shortcut

    def cleanup(self) -> None:
        slicer.app.disconnect(_FOCUS_CHANGED, self._follow_focus)

    def _follow_focus(self) -> None:
        widget = qt.QApplication.focusWidget()
        lists = widget and (widget.inherits("QAbstractItemView") or widget.inherits("QComboBox"))
        for key, shortcut in self._shortcuts.items():
            shortcut.enabled = len(key) > 1 or not lists or self._organs.focus
