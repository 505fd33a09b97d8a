"""What a user does in the LungNoduleSeg panel."""

import numpy as np
import slicer

from host import gui


class Reader:
    """A user at the LungNoduleSeg panel. Each action waits until the panel has caught up."""

    def __init__(self, sitting):
        self.user, self.panel = sitting, sitting.open_module("LungNoduleSeg")
        sections = {type(each).__name__.removesuffix("Section"): each for each in self.panel.sections}
        self.scan, self.find, self.nodules, self.compare = map(sections.get, ("Scan", "Find", "Nodules", "Compare"))
        self.staging, self.export, self.cohort = map(sections.get, ("Staging", "Report", "NoduleCohort"))
        self.review, self.methods = sections["NoduleReview"], sections["NoduleMethods"]
        self.planning, self.breathing, self.surgery = map(sections.get, ("Planning", "Breathing", "Surgery"))
        self.logic = self.panel.logic

    @property
    def study(self):
        return self.scan.study

    def settle(self):
        self.user.wait_until(lambda: self.panel.idle)

    def press(self, button):
        self.user.click(button)
        self.settle()

    def click_at(self, point_lps, button=None):
        self.user.click(button or self.nodules.ui.addButton)
        self.user.click_in_view(np.multiply(point_lps, (-1, -1, 1)))
        self.settle()
        return self.nodules.selected

    def choose(self, box, key):
        self.user.reveal(box)
        assert box.visible
        assert box.findData(key) >= 0
        box.currentIndex = box.findData(key)
        self.settle()

    def enter(self, **answers):
        editors = self.staging.patientForm.editors | self.staging.noduleForm.editors
        for name, answer in answers.items():
            editor = editors[name]
            self.user.reveal(editor)
            if editor.isHidden() and name in self.staging.noduleForm.editors:
                self.press(self.staging.ui.moreCheck)
            self.staging.ui.formTabs.currentIndex = int(name in self.staging.noduleForm.editors)
            if editor.className() == "QComboBox":
                self.choose(editor, answer)
            else:
                assert editor.visible
                editor.text = str(answer)
                gui.press_enter(editor)
                self.settle()

    def pick(self, table, row):
        table.setCurrentCell(row, 0)
        self.settle()

    @staticmethod
    def rows(table):
        return [
            [table.item(row, column).text() for column in range(table.columnCount)] for row in range(table.rowCount)
        ]

    def paint(self, segment_id, change):
        """Edit a segment as Segment Editor does: ``change`` gets and returns the voxels on the CT's grid."""
        where = self.study.node, segment_id, self.study.volume
        voxels = change(slicer.util.arrayFromSegmentBinaryLabelmap(*where))
        slicer.util.updateSegmentBinaryLabelmapFromArray(voxels.astype(np.uint8), *where)
        self.settle()

    def erase_top(self, nodule):
        def erase(voxels):
            voxels[round(np.nonzero(voxels)[0].mean()) :] = 0
            return voxels

        self.paint(nodule.segmentId, erase)

    def voxel_count(self, nodule):
        return slicer.util.arrayFromSegmentBinaryLabelmap(self.study.node, nodule.segmentId, self.study.volume).sum()

    @staticmethod
    def lines():
        """The length of each line markup, by its name without that of the CT."""
        return {
            each.GetName().removeprefix("CT "): each.GetLineLengthWorld()
            for each in slicer.util.getNodesByClass("vtkMRMLMarkupsLineNode")
        }
