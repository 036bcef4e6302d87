"""Writes down, from ORT's own record, where the nodes of each session that ran were placed."""

import atexit
import json
from collections import Counter
from pathlib import Path

import onnxruntime as ort

_open, _run = ort.InferenceSession.__init__, ort.InferenceSession.run
_sessions = {}


def _open_recording(session, model, sess_options=None, *more, **keywords):
    settings = sess_options or ort.SessionOptions()
    settings.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    _open(session, model, settings, *more, **keywords)


def _run_noting(session, *more, **keywords):
    parts = session.get_provider_graph_assignment_info()
    _sessions[session] = Counter(part.ep_name for part in parts for _ in part.get_nodes())
    return _run(session, *more, **keywords)


@atexit.register
def _write():
    testimony = {"onnxruntime": ort.__version__, "nodes": list(_sessions.values())}
    Path("witness.json").write_text(json.dumps(testimony))


ort.InferenceSession.__init__, ort.InferenceSession.run = _open_recording, _run_noting
