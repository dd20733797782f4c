"""Logs of chat calls in, plain records out. docs/formats.md has the formats.

log = read_logs(["calls.jsonl.gz"])               # reader.py; log.calls and log.left_out are known at once
sites = find_sites(log, is_decidable=...)         # sites.py
for call in log:                                  # call.py; each loop reads the files again
    site = sites.of(call.request)
    label = site.label_of(call.message)           # at a site of kind "labels"
"""
