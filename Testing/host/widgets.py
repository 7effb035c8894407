"""The parts of Slicer's and CTK's widgets that the panel uses, over the real scene."""

import slicer
import vtk
from PySide6 import QtCore, QtWidgets


def stored(kind, name, default):
    return QtCore.Property(
        kind,
        lambda self: self.settings.get(name, default),
        lambda self, value: self.settings.__setitem__(name, value),
    )


class qMRMLNodeComboBox(QtWidgets.QWidget):
    SIGNATURES = ("currentNodeChanged(vtkMRMLNode*)",)
    currentNodeChanged = QtCore.Signal(object)
    nodeTypes = stored("QStringList", "nodeTypes", [])
    showChildNodeTypes = stored(bool, "showChildNodeTypes", True)
    addEnabled = stored(bool, "addEnabled", True)
    removeEnabled = stored(bool, "removeEnabled", True)
    noneEnabled = stored(bool, "noneEnabled", False)

    def __init__(self, parent=None):
        super().__init__(parent)
        self.settings, self.nodes, self.chosen, self.observers = {}, [], None, []
        self.box = QtWidgets.QComboBox()
        self.setLayout(QtWidgets.QHBoxLayout())
        self.layout().setContentsMargins(0, 0, 0, 0)
        self.layout().addWidget(self.box)

    def setMRMLScene(self, scene):
        for tag in self.observers:
            slicer.mrmlScene.RemoveObserver(tag)
        self.observers = []
        if scene:
            events = scene.NodeAddedEvent, scene.NodeRemovedEvent, vtk.vtkCommand.ModifiedEvent
            self.observers = [scene.AddObserver(event, self._list_nodes) for event in events]
            self._list_nodes(scene)

    def currentNode(self):
        return self.chosen

    def setCurrentNode(self, node):
        node = node if node in self.nodes else None
        self.box.setCurrentIndex(
            self.nodes.index(node) + self.noneEnabled if node else self.noneEnabled - 1
        )
        if node is not self.chosen:
            self.chosen = node
            self.currentNodeChanged.emit(node)

    def _list_nodes(self, scene, event=None):
        self.nodes = [
            node
            for kind in self.nodeTypes
            for node in scene.GetNodesByClass(kind)
            if self.showChildNodeTypes or node.GetClassName() == kind
        ]
        self.box.clear()
        self.box.addItems(["None"] * self.noneEnabled + [node.GetName() for node in self.nodes])
        fallback = None if self.noneEnabled else next(iter(self.nodes), None)
        self.setCurrentNode(self.chosen if self.chosen in self.nodes else fallback)


class ctkCollapsibleButton(QtWidgets.QWidget):
    """A bar with a title, which folds the child widgets away."""

    BAR = 26
    text = stored(str, "text", "")

    def __init__(self, parent=None):
        super().__init__(parent)
        self.settings = {"collapsed": False}
        self.setContentsMargins(0, self.BAR, 0, 0)

    def _fold(self, collapsed):
        self.settings["collapsed"] = collapsed
        self.setMinimumHeight(self.BAR * collapsed)
        self.setMaximumHeight(self.BAR if collapsed else 16777215)
        for child in self.children():
            if child.isWidgetType():
                child.setVisible(not collapsed)

    collapsed = QtCore.Property(bool, lambda self: self.settings["collapsed"], _fold)

    def showEvent(self, event):
        self._fold(self.collapsed)

    def paintEvent(self, event):
        painter, bar = QtWidgets.QStylePainter(self), QtWidgets.QStyleOptionButton()
        bar.initFrom(self)
        bar.rect = QtCore.QRect(0, 0, self.width(), self.BAR)
        painter.drawControl(QtWidgets.QStyle.CE_PushButtonBevel, bar)
        title = f"  {'▸' if self.collapsed else '▾'}  {self.text}"
        painter.drawText(bar.rect, QtCore.Qt.AlignVCenter, title)
