"""The part of Slicer's qMRMLNodeComboBox that the panel uses, over the real scene."""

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
        if scene:
            events = scene.NodeAddedEvent, scene.NodeRemovedEvent, vtk.vtkCommand.ModifiedEvent
            self.observers = [scene.AddObserver(event, self._list_nodes) for event in events]
            self._list_nodes(scene)

    def currentNode(self):
        return self.chosen

    def setCurrentNode(self, node):
        node = node if node in self.nodes else None
        self.box.setCurrentIndex(self.nodes.index(node) if node else -1)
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
        self.box.addItems([node.GetName() for node in self.nodes])
        self.setCurrentNode(
            self.chosen if self.chosen in self.nodes else next(iter(self.nodes), None)
        )
