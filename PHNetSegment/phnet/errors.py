"""The errors that a user can put right."""


class PHNetError(Exception):
    """A problem with a user's file or request. The message is complete, and is shown as it is."""


class NoScanError(PHNetError):
    """A folder or zip file holds no scan of the kind wanted. In a tree, that is no fault."""


class ChannelError(PHNetError):
    """A further channel does not suit the scan or the model."""


class WriteError(PHNetError):
    """The system refused a write, as when the disk is full."""
