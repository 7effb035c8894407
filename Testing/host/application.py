"""The parts of the desktop program around the module: its views, and the Segment Editor."""

from types import SimpleNamespace

from PySide6 import QtCore

from host import pythonqt


class LayoutManager(QtCore.QObject):
    """qMRMLLayoutManager, with each view's qMRMLSliceWidget and qMRMLSliceView."""

    layoutChanged = QtCore.Signal(int)

    def __init__(self):
        super().__init__()
        self.views = {}

    def add(self, view):
        self.views[view.name] = view
        self.layoutChanged.emit(len(self.views))

    def remove(self, view):
        del self.views[view.name]

    def sliceViewNames(self):
        return tuple(self.views)

    def sliceWidget(self, name):
        view = self.views[name]
        widget = SimpleNamespace(
            interactor=lambda: view.interactor,
            mrmlSliceNode=lambda: view.node,
            renderWindow=lambda: view.window,
            scheduleRender=lambda: None,
            setViewCursor=lambda cursor: setattr(view, "cursor", cursor),
            unsetViewCursor=lambda: setattr(view, "cursor", None),
        )
        return SimpleNamespace(sliceView=lambda: widget)


class SegmentEditor(QtCore.QObject):
    """What qMRMLSegmentEditorWidget is told. Its effects cannot run here; tests set `logic`."""

    node = volume = None
    segment = ""

    def setSegmentationNode(self, node):
        self.node = node

    def setUndoEnabled(self, enabled):
        self.logic.ClearUndoState()

    def setSourceVolumeNode(self, node):
        assert self.node, "the editor takes a volume only after a segmentation"
        self.volume = node

    def setCurrentSegmentID(self, key):
        self.segment = key

    def currentSegmentID(self):
        return self.segment


class Modules:
    """Module widgets by name, of which one is entered and shown."""

    def __init__(self):
        frame = pythonqt.panel_frame()
        editor = SimpleNamespace(
            editor=pythonqt.wrap(SegmentEditor()),
            parent=frame,
            layout=frame.layout(),
            enter=lambda: None,
            exit=lambda: None,
        )
        self.widgets, self.current = {"SegmentEditor": editor}, None

    def select(self, name):
        if self.current:
            self.current.exit()
            self.current.parent.hide()
        self.current = self.widgets[name]
        self.current.parent.show()
        self.current.enter()


layout_manager, modules = LayoutManager(), Modules()
