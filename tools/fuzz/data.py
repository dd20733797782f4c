"""Data files, through every reader of them."""

import gzip
import json

from benchmarks.data import FIXTURES
from benchmarks.millionaire.questions import read_bank
from benchmarks.ticket_router.tickets import read_inbox
from pytest_s1a import Question, read_cases, read_records
from pytest_s1a.runners.case_protocol import plan
from tests.data.files import XLS, ods, parquet, xlsx
from tools.fuzz.checks import refusal_allowed

_TABLE = (
    "Export of 25 December\n\nid,state,question,options,expected,type,group,family\n"
    '1,"late, again",Which queue?,billing|returns,returns,choice,a,x\n'
    "2,crème brûlée,Is it urgent?,,yes,,,\n"
    '3,"two\nlines",How bad?,"[""low"", ""high""]",high,score,,y\n'
)


class Data:
    def __init__(self, folder):
        self._folder = folder

    def seeds(self):
        suite = json.loads((FIXTURES / "decisions/default.json").read_bytes())
        quiz = [json.loads(line) for line in (FIXTURES / "millionaire.jsonl").read_bytes().splitlines()]
        quiz = [
            one for level in ("easy", "medium", "hard") for one in [q for q in quiz if q["difficulty"] == level][:5]
        ]
        question = {"type": "choice", "instructions": "Which?", "criteria": {"a": "this", "b": None}}
        case = {"id": "1", "state": {"n": [1]}, "question": question, "expected": "a", "provenance": {}}
        yield "suite.json", json.dumps(suite | {"cases": suite["cases"][::12]}).encode()
        yield "quiz.json", json.dumps({"response_code": 0, "results": quiz}).encode()
        yield "cases.jsonl", f"{json.dumps(case)}\n{json.dumps(case | {'id': 2})}\n".encode()
        for name in ("tickets.jsonl", "injection_guard/texts.jsonl"):
            yield "lines.jsonl", b"\n".join((FIXTURES / name).read_bytes().splitlines()[::30])
        for encoding, delimiter in (("utf-8-sig", ","), ("cp1252", ";"), ("utf-16", "\t")):
            yield "table.csv", _TABLE.replace(",", delimiter).replace("\n", "\r\n").encode(encoding)
        yield "table.csv", b"sep=;\nSubject;Description;Queue\nHello;Where is it?;logistics\nHi;Charged twice;payment\n"
        rows = [["text", "label", "label_text"], ["Late", 1, "delivery"], ["Twice", 2, "billing"], ["Total", 2, None]]
        yield "table.csv.gz", gzip.compress(_TABLE.encode())
        yield "table.tsv", b'text\tlabel\n"Late\ta\nTwice\t\\N\nIt is 27"\tb\n'
        yield "nested.jsonl", b'{"text": "a", "team": {"name": "x"}}\n{"text": "b", "team": {"name": "y"}}\n'
        yield "options.csv", b"text,options,label\nLate,\"['a', 'b']\",a\n"
        yield from (("book.xlsx", xlsx(Tickets=rows)), ("book.ods", ods(rows)), ("book.xls", XLS.read_bytes()))
        yield "table.parquet", parquet(rows)

    def check(self, name, content):
        path = self._folder / name
        path.write_bytes(content)
        switch = bool(len(content) % 2)  # for settings that are on or off
        with refusal_allowed():
            lines = [record.line for record in read_records(path)]
            assert lines == sorted(lines) and lines[0] >= 1
        if name.startswith("book"):  # each reading starts a process, and the rest is as for any table
            return
        with refusal_allowed():
            assert all(one.text("label") for one in read_records(path, label="label", skip_unlabelled=True))
        for question in (None, Question("noul", "Is it?")):
            with refusal_allowed():
                for request in plan(read_cases(path, question=question, skip_unlabelled=switch), full=True):
                    assert request.case.key in request.question.options
                    json.dumps([request.case.state, request.question.to_wire()], ensure_ascii=False).encode()
        with refusal_allowed():
            inbox = read_inbox.__wrapped__(path, {}, {})
            assert all(ticket.label in inbox.queues for ticket in inbox.tickets)
        with refusal_allowed():
            bank = read_bank.__wrapped__(path, stable=switch)
            assert all(len(set(rung.answers)) == 4 for ladder in bank.ladders for rung in ladder)
