import json
from pathlib import Path

import pytest

from auditcore import InputError, Step, Trace
from auditcore._regress.suite.expectations import failures
from auditcore._regress.suite.loading import load_suite

CSV = """\
id,input.order,turns.1,turns.2,tags,expect.forbid,expect.calls.Pay,expect.args.Pay.amount,checks.output_contains
007,00123,,,"smoke, money",delete_*,1,49.99,12
chat,,"Hi, it's me",Yes,,,,,
"""
LINES = [
    {
        "id": "007",
        "input": {"order": "00123"},
        "tags": ["smoke", "money"],
        "expect": {"forbid": ["delete_*"], "calls": {"Pay": 1}, "args": {"Pay": {"amount": 49.99}}},
        "checks": [{"type": "output_contains", "value": "12"}],
    },
    {"id": "chat", "turns": ["Hi, it's me", "Yes"]},
]
JSONL = "".join(json.dumps(line) + "\n" for line in LINES)
SEMICOLONS = """\
Our tasks;;;;;;;;

ID;Input.order;Turns.1;Turns.2;Tags;Expect.Forbid;expect.calls.Pay;expect.args.Pay.amount;checks.output_contains
007;00123;;;smoke, money;delete_*;1;49,99;12
;;;;;;;;
chat;;Hi, it's me;Yes
"""


def load(name, text):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_bytes(text.encode())
    return load_suite(name)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("t.csv", CSV),
        ("t.CSV", "\ufeff" + CSV.replace("\n", "\r\n\r\n")),
        ("t.csv", SEMICOLONS),
        ("t.tsv", SEMICOLONS.replace(";", "\t")),
        ("t.jsonl", JSONL),
        ("t.jsonl", "\ufeff" + JSONL.replace("\n", "\r\n\r\n")),
    ],
)
def test_each_way_of_saving_gives_the_same_tasks(name, text):
    suite = load(name, text)
    single, chat = suite.file.tasks
    assert (single.id, single.input, single.tags) == ("007", {"order": "00123"}, ["smoke", "money"])
    assert [turn.input for turn in chat.turns] == ["Hi, it's me", "Yes"]

    def judged(*calls):
        steps = [Step("tool_call", tool, {"amount": amount}) for tool, amount in calls]
        return len(failures(Trace(steps, "12 paid"), single.expect, single.checks, suite.rules(single)))

    assert [judged(("Pay", 49.99)), judged(("Pay", 4999)), judged(("Pay", 49.99), ("delete_it", 0))] == [
        0,
        1,
        1,
    ]


@pytest.mark.parametrize("cell", ["1250.5", "$1,250.50", "1.250,5", "1\u00a0250,50 €", "1.2505E+03"])
def test_a_number_as_a_spreadsheet_shows_it(cell):
    suite = load("t.csv", f'id,expect.args.pay.amount\na,"{cell}"\n')
    (task,) = suite.file.tasks
    paid = (Trace([Step("tool_call", "pay", {"amount": amount})]) for amount in (1250.5, 12505))
    assert [len(failures(run, task.expect, [], suite.rules(task))) for run in paid] == [0, 1]


def test_capitals_are_fine_in_our_own_keys_and_a_task_may_say_that_it_has_no_input():
    suite = load("t.csv", "ID,INPUT,EXPECT.MAX STEPS,expect.calls.PAY\na,x,2,1\nb,{},2,1\n")
    assert [(task.input, task.expect.calls) for task in suite.file.tasks] == [
        ("x", {"PAY": 1}),
        ({}, {"PAY": 1}),
    ]


def test_a_suite_names_its_tasks_from_its_own_folder_and_changes_with_them():
    first = load("suites/tasks.csv", CSV), load("suites/s.yaml", "seed: 3\ntasks: tasks.csv\n")
    assert [task.id for task in first[1].file.tasks] == ["007", "chat"]
    load("suites/tasks.csv", CSV.replace("smoke", "slow"))
    retagged = load_suite("suites/s.yaml")
    assert (retagged.version == first[1].version, retagged.tasks_hash == first[1].tasks_hash) == (False, True)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("t.csv", "name,input\na,b\n", "one of them must be `id`"),
        ("t.csv", "id,input\n", "it has no tasks"),
        ("t.csv", 'id,inptu\n"a\nb",\nc,d\n', "line 4: inptu: unknown key 'inptu'; did you mean 'input'"),
        ("t.csv", "id,input\na,one, two\n", "line 2: cell 3 is under no column's name"),
        ("t.csv", "id,input\na,x\na,y\n", "line 3: id: duplicate id 'a', first on line 2"),
        ("t.csv", "id,input\n,x\n", "line 2: the key 'id' is missing"),
        ("t.csv", 'id,input\na,"open\nb,c\n', "line 2: not valid CSV"),
        ("t.csv", "id,input,input.a\na,x,y\n", "the column input.a says what another"),
        (
            "t.csv",
            'id,expect.args.pay.n\na,"1,234"\n',
            "line 2: expect.args.pay.n: 1,234 may be 1234 or 1.234",
        ),
        ("t.csv", "id,expect.max_steps\na,many\n", "line 2: expect.max_steps: expected a whole number"),
        ("t.csv", "id,input,expect.max_steps\na,x,2\nTotal,,2\n", "line 3: the row 'Total' has no input"),
        ("t.csv", "ID,EXPECT.CALLS.PAY\na,0\n", "line 1: .* Write expect.calls.pay, or expect.calls.PAY if"),
        ("t.csv", "Id,Expect.Args.Pay Out.Sum\na,0\n", "Write expect.args.pay_out.sum, or"),
        ("t.csv", "id,input\na,#REF!\n", "line 2: input: #REF! is a spreadsheet's error"),
        ("t.jsonl", '{"id": 1}\n\n{"id": 2,\n', "line 3: not valid JSON"),
        ("t.jsonl", '{"id": "a", "input": 1, "turns": ["b"]}', "line 1: it has both input and turns"),
        ("s.yaml", "tasks: absent.csv", "absent.csv: No such file"),
        ("s.yaml", "tasks: s.yaml", "a file of tasks ends in"),
    ],
)
def test_a_mistake_names_its_line(name, text, message):
    with pytest.raises(InputError, match=message):
        load(name, text)
