"""The part of `slicer.ScriptedLoadableModule` that the module uses."""

import unittest


class ScriptedLoadableModule:
    def __init__(self, parent):
        self.parent = parent


class ScriptedLoadableModuleWidget:
    def __init__(self, parent):
        self.parent = parent
        self.layout = parent.layout()

    def setup(self):
        """Slicer adds its developer tools here."""


class ScriptedLoadableModuleLogic:
    def __init__(self, parent=None):
        super().__init__()


class ScriptedLoadableModuleTest(unittest.TestCase):
    def delayDisplay(self, message):
        print(message)
