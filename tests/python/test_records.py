"""Our records, as another program sees them: against KernelIndex's schemas."""

import json
import subprocess
from pathlib import Path

import jsonschema
import pytest

ROOT = Path(__file__).resolve().parents[2]
COMMAND = ROOT / "build/solkern"
SCHEMAS = ROOT.parent / "shared/records/schemas"
SMALL_CASES = {
    "gated_delta_rule": "batch_size=1,seq_len=2",
    "ssd_diagonal": "batch_size=1,num_chunks=1",
    "mla_decode": "batch_size=1,num_pages=9,num_kv_indices=8",
    "gated_mlp": "batch_size=1,seq_len=1",
    "transformer_block": "batch_size=1,spatial_seq_len=1,encoder_seq_len=1",
}


@pytest.mark.parametrize("problem", SMALL_CASES)
def test_a_recorded_run_is_valid(problem, tmp_path):
    for path in (SCHEMAS, COMMAND):
        if not path.exists():
            pytest.skip(f"{path} is absent")

    def solkern(*arguments):
        line = [COMMAND, *arguments, "--json", "--store", tmp_path]
        return json.loads(subprocess.run(line, check=True, stdout=subprocess.PIPE).stdout)

    printed = solkern("bench", problem, "--case", SMALL_CASES[problem], "--record")
    record = solkern("runs", "show", printed["problems"][0]["digest"])
    schemas = [json.loads(path.read_bytes()) for path in SCHEMAS.glob("*.json")]
    schema_of = {schema["title"]: schema for schema in schemas}
    for part in ("run", "protocol", "environment", "workload", "operation", "implementation"):
        jsonschema.validate(record[part], schema_of[record[part]["kind"]])
