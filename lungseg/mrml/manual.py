"""The manual that is installed with the extension, in a window of its own."""

from pathlib import Path

import qt
from slicer.i18n import tr as _

# The installed extension has the same layout as a checkout.
HOME = Path(__file__).resolve().parents[2]
SCHEME = "lungseg-manual"  # Slicer would show a file: link inside its narrow Help box
WINDOW_SIZE = (1100, 800)


def link(page: str, text: str) -> str:
    """HTML for a module's Help that opens ``page``, a path within the extension."""
    return f'<a href="{SCHEME}:{page}">{text}</a>'


class Manual(qt.QObject):
    def __init__(self) -> None:
        qt.QObject.__init__(self)
        self.browser: qt.QTextBrowser | None = None
        qt.QDesktopServices.setUrlHandler(SCHEME, self, "open")

    @qt.Slot(qt.QUrl)
    def open(self, url: qt.QUrl) -> None:
        if self.browser is None:
            self.browser = qt.QTextBrowser()
            self.browser.windowTitle, self.browser.openExternalLinks = _("LungSegExtension manual"), True
            self.browser.resize(*WINDOW_SIZE)
        self.browser.setSource(qt.QUrl.fromLocalFile(str(HOME / url.path())), qt.QTextDocument.MarkdownResource)
        self.browser.show()
        self.browser.activateWindow()
