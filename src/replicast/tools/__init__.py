"""Tools that show what the network is doing. Each works on any node, at no cost until used."""

from replicast.tools.inspector.inspector import Inspector
from replicast.tools.metrics import Metrics
from replicast.tools.recording.export import export_json
from replicast.tools.recording.file import RecordingError
from replicast.tools.recording.playback import Playback
from replicast.tools.recording.recorder import Recorder

__all__ = ["Inspector", "Metrics", "Playback", "Recorder", "RecordingError", "export_json"]
