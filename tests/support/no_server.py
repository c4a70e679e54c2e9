"""Flows and their tasks as plain functions, for tests of what they decide and not of what Prefect records."""

from prefect.utilities.callables import call_with_parameters, get_call_parameters

from reelcap.flows.execution.handles import Call, Handle
from reelcap.flows.server.decorators import _ServedFlow


def leave_out_prefect(monkeypatch):
    def run_flow(flow, *arguments, **options):
        return call_with_parameters(flow.fn, flow.validate_parameters(get_call_parameters(flow.fn, arguments, options)))

    monkeypatch.setattr(_ServedFlow, "__call__", run_flow)
    monkeypatch.setattr(Call, "run", lambda call: Handle(call.task.fn(**call.values())))
    monkeypatch.setattr("reelcap.flows.cli.server.connect_to_prefect", lambda: None)
