"""PySide6, made as strict as PythonQt.

Properties are values, and calling one fails. There are no keyword arguments and no new attributes.
Signals are connected by their C++ signature. An exception in a slot is swallowed, but is kept in
`slot_errors`, so that a test can fail on it.
"""

import inspect
import time
from types import ModuleType, SimpleNamespace

from PySide6 import QtCore, QtGui, QtTest, QtUiTools, QtWidgets

application = QtWidgets.QApplication.instance() or QtWidgets.QApplication([])
application.setOrganizationName("PHNetSegmentTests")
slot_errors, connections = [], {}


class Wrapped:
    def __init__(self, target):
        object.__setattr__(self, "_target", target)

    def __getattr__(self, name):
        target = self._target
        name = "objectName" if name == "name" else name
        if self._is_property(name):
            return wrap(target.property(name))
        return _strict(getattr(target, name))

    def __setattr__(self, name, value):
        if not self._is_property(name) or not self._target.setProperty(name, unwrap(value)):
            raise AttributeError(f"{type(self._target).__name__} has no writable property {name}")

    def connect(self, signature, slot):
        name, _, arguments = signature.partition("(")
        known = self._target.metaObject().indexOfSignal(signature) >= 0
        assert known or signature in getattr(self._target, "SIGNATURES", ()), signature
        count = 0 if arguments == ")" else arguments.count(",") + 1
        parameters = inspect.signature(slot).parameters.values()
        if all(one.kind != one.VAR_POSITIONAL for one in parameters):
            count = min(count, len(parameters))

        def call(*values):
            try:
                slot(*map(wrap, values[:count]))
            except Exception as error:
                slot_errors.append(error)

        connections[self._target, signature, slot] = getattr(self._target, name).connect(call)

    def disconnect(self, signature, slot):
        if connection := connections.pop((self._target, signature, slot), None):
            QtCore.QObject.disconnect(connection)

    def _is_property(self, name):
        is_object = isinstance(self._target, QtCore.QObject)
        return is_object and self._target.metaObject().indexOfProperty(name) >= 0


def wrap(value):
    if isinstance(value, list):
        return [wrap(item) for item in value]
    kinds = QtCore.QObject, QtWidgets.QTableWidgetItem, QtWidgets.QListWidgetItem
    return Wrapped(value) if isinstance(value, kinds) else value


def unwrap(value):
    return value._target if isinstance(value, Wrapped) else value


def _strict(function):
    return lambda *arguments: wrap(function(*map(unwrap, arguments)))


def _constants(owner, names):
    return SimpleNamespace(**{name: getattr(owner, name) for name in names.split()})


class QFileDialog:
    """Answers as if the user had picked `answer`. PythonQt returns the name alone."""

    answer = ""

    @classmethod
    def getOpenFileName(cls, parent, caption, folder, kinds, /):
        return cls.answer

    getSaveFileName = getOpenFileName

    @classmethod
    def getExistingDirectory(cls, parent, caption, folder, /):
        return cls.answer


def module(custom_widgets):
    def loader():
        made = QtUiTools.QUiLoader()
        for kind in custom_widgets:
            made.registerCustomWidget(kind)
        return made

    qt = ModuleType("qt")
    qt.QApplication = SimpleNamespace(focusWidget=_strict(application.focusWidget))
    qt.QFile = _strict(QtCore.QFile)
    qt.QFile.ReadOnly = QtCore.QFile.OpenModeFlag.ReadOnly
    qt.QFileDialog = QFileDialog
    for name in ("QColor", "QCursor", "QIcon", "QKeySequence", "QShortcut"):
        setattr(qt, name, _strict(getattr(QtGui, name)))
    for name in ("QLabel", "QPushButton", "QTableWidgetItem"):
        setattr(qt, name, _strict(getattr(QtWidgets, name)))
    qt.QHeaderView = _constants(QtWidgets.QHeaderView, "ResizeToContents Stretch")
    qt.Qt = _constants(
        QtCore.Qt, "AlignRight AlignVCenter Checked CrossCursor DecorationRole PlainText Unchecked"
    )
    qt.QMessageBox = QtWidgets.QMessageBox
    qt.QSettings = _strict(QtCore.QSettings)
    qt.QTimer = _strict(QtCore.QTimer)
    qt.QUiLoader = _strict(loader)
    return qt


def keep_settings_in(folder):
    settings = QtCore.QSettings
    settings.setDefaultFormat(settings.Format.IniFormat)
    settings.setPath(settings.Format.IniFormat, settings.Scope.UserScope, str(folder))


def panel_frame():
    frame = QtWidgets.QWidget()
    frame.setLayout(QtWidgets.QVBoxLayout())
    frame.resize(400, 370)
    return wrap(frame)


def press(button):
    """Click a button, which a user must be able to see and press."""
    assert button.visible, f"{button.name} is not shown"
    assert button.enabled, f"{button.name} is greyed out"
    button.click()


def type_key(widget, keys):
    """Press keys such as "Ctrl+Z" while the widget's window is the active one."""
    window = unwrap(widget).window()
    window.activateWindow()
    assert QtTest.QTest.qWaitForWindowActive(window)
    QtTest.QTest.keySequence(window.focusWidget() or window, QtGui.QKeySequence(keys))


def click_cell(table, row, column):
    """With the mouse, on a cell's tick box if it has one."""
    application.processEvents()
    table = unwrap(table)
    cell = table.visualItemRect(table.item(row, column))
    place = QtCore.QPoint(cell.left() + 9, cell.center().y())
    QtTest.QTest.mouseClick(table.viewport(), QtCore.Qt.LeftButton, pos=place)


def cells(table):
    """Each row's texts."""
    columns = range(table.columnCount)
    return [[table.item(row, n).text() for n in columns] for row in range(table.rowCount)]


def run_until(condition, patience_seconds=180):
    """Run the event loop. The patience only ends a hang; it is no claim about speed."""
    deadline = time.monotonic() + patience_seconds
    while not condition():
        assert time.monotonic() < deadline, "the panel never got there"
        assert not slot_errors
        application.processEvents()
        time.sleep(0.002)
