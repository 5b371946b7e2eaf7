"""Parameters, fields and results by name: --by, --arg, --where, and the slowest calls."""

import json
import re

import pytest

from harness import FIXTURES, check, need

BUILDS = ["gcc -O2", "gcc -O0 -gdwarf-4", "clang -O2", "clang -O0"]


def build(lab, source, how):
    compiler, *flags = how.split()
    if source.endswith(".cpp"):
        compiler = {"gcc": "g++", "clang": "clang++"}[compiler]
        flags += ["-std=c++17", *(["-fstandalone-debug"] if compiler == "clang++" else [])]
    return lab.build(source, *flags, cc=compiler)


def asked(**functions):
    """-f and --arg for each function's expressions."""
    words = []
    for name, expressions in functions.items():
        words += ["-f", name]
        for expression in expressions:
            words += ["--arg", expression]
    return words


def shown(report, name):
    return report.scope(name)["slowest"][0]["args"]


@pytest.fixture
def binary(lab):
    return lab.build("call_data.c")


@pytest.mark.parametrize("how", [*BUILDS, "gcc -O2 -gsplit-dwarf"])
def test_values_are_found_however_they_are_passed(lab, how):
    if "split" in how:
        source = lab.copy(FIXTURES / "call_data.c")
        check(need("gcc"), "-O2", "-g", "-gsplit-dwarf", source, "-o", "split", cwd=lab.dir)
    program = lab.dir / "split" if "split" in how else build(lab, "call_data.c", how)
    wanted = {
        "serve": {"c->level": -3, "c.tag": "abcd", "c->load": 0.5, "str(c->uri)": "/a/"},
        "shifted": {"p.right": -2, "m.count": 33, "b.last": 44, "small": -5, "spilled": 66},
        "dropped": {"id": 7, "n": 99},
        "forward": {"c->argv[1]": "second", "c->marks[2]": 6, "*c->argv": "first", "c->urgent": 1},
    }
    wanted["shifted"]["retval.last"] = 77
    report = lab.stat(*asked(**wanted), "--", program, "forward")
    assert {name: shown(report, name) for name in wanted} == wanted


@pytest.mark.parametrize("how", BUILDS)
def test_cxx_hidden_parameters_and_strings(lab, how):
    wanted = {
        "pad": {"id": 7, "retval": "xxxxxxx"},
        "store": {"key": "abc", "handle.fd": 11, "value": "ada", "id": 7},
        "Cart::total": {"this->shard": 4, "tax": 1, "retval": 5},
    }
    flags = " -fno-ipa-sra" if how == "gcc -O2" else ""
    program = build(lab, "call_data.cpp", how + flags)
    parse = ("-f", "parse", "--by", "retval")
    report = lab.stat(*asked(**wanted), *parse, "--", program)
    assert {name: shown(report, name) for name in wanted} == wanted
    parsed = {row["group"]: (row["calls"], row["unwound"]) for row in report.scopes("parse")}
    assert parsed == {"0": (2, 0), "2": (2, 0), "null": (0, 4)}


def test_go_by_name_and_result(lab):
    program = lab.build_go("call_data.go")
    handle = ("-f", "main.(*Server).Handle")
    report = lab.stat(*handle, "--by", "retval", "--where", 'user == "ada"', "--", program)
    assert report.calls() == {"500": 5, "200": 5}
    generics = ("-f", "main.Twice", "-f", "main.(*Box).Get")
    report = lab.stat(*handle, "--by", "r.Path", "--where", 'user == ""', *generics, "--", program)
    assert report.calls() == {"/cart": 10, "main.Twice[...]": 2, "main.(*Box[...]).Get": 1}


def test_go_errors_named_strings_and_generics(lab):
    program = lab.build_go("call_data.go")
    failed = ("-f", "main.Check", "--where", "retval != nil", "--by", "table")
    report = lab.stat(*failed, "-f", "main.Twice", "--by", "x", "--", program)
    assert report.calls() == {"stock": 5, "1": 1, "a": 1}
    assert "(int id) -> int, error" in lab.run("list", program, "main.Load").stdout


@pytest.mark.parametrize("level", "03")
def test_rust_by_name(lab, level):
    program = lab.build("call_data.rs", "-g", f"-Copt-level={level}", "-Cpanic=abort")
    words = ("-f", "call_data::größe", "--arg", "name", "--arg", "count")
    assert shown(lab.stat(*words, "--", program), "call_data::größe") == {
        "name": "tea",
        "count": -7,
    }


def test_a_null_or_unreadable_pointer_gives_null(lab, binary):
    report = lab.stat("-f", "serve", "--by", "str(c->cmd->name)", "--", binary)
    assert report.calls() == {"get": 8, "set": 4, "null": 8}
    assert report.scope("serve", group="null")["slowest"][0]["args"]["str(c->cmd->name)"] is None
    assert report.stdout == check(binary)


def test_a_result_splits_the_tree_too(lab, binary):
    words = ("-f", "serve", "--by", "retval", "-f", "lookup", "--tree")
    report = lab.stat(*words, "--", binary)
    assert report.calls() == {"200": 15, "404": 2, "500": 2, "-1": 1, "lookup": 20}
    inside = {node["group"]: node["children"][0]["calls"] for node in report["tree"]}
    assert inside == {"200": 15, "404": 2, "500": 2, "-1": 1}


@pytest.mark.parametrize("returns", ["safe", "fast"])
def test_results_through_tail_calls_recursion_and_pointers(lab, binary, returns):
    words = ["--returns", returns, "-f", "serve", "--where", "retval == 404"]
    words += ["-f", "forward", "--by", "retval", "-f", "depth", "--by", "retval"]
    words += ["-f", "find", "--by", "retval->arity"]
    report = lab.stat(*words, "--", binary, "forward")
    rows = {(row["name"], row["group"]): row["calls"] for row in report["scopes"]}
    once = {"forward": ("404", "200"), "depth": "1234", "find": ("null", "1", "2")}
    assert rows == {("serve", None): 3} | {(f, g): 1 for f, groups in once.items() for g in groups}


@pytest.mark.parametrize(
    "conditions, calls",
    [
        (["retval >= 400"], 4),
        (['str(path) == "/health"'], 5),
        (["path ~ /s*", "id<=0xa", "retval != 200"], 3),
        (["c->cmd == NULL"], 4),
        (["c->cmd->access == READS"], 8),
        (["c->cmd->access >= Access::WRITES"], 4),
        (["id > 20"], 0),
    ],
    ids=str,
)
def test_where(lab, binary, conditions, calls):
    where = [word for condition in conditions for word in ("--where", condition)]
    report = lab.stat("-f", "serve", *where, "-f", "lookup", "--tree", "--", binary)
    assert report.calls() == {"lookup": 20} | ({"serve": calls} if calls else {})
    assert report.node("lookup")["calls"] == 20 - calls
    assert f"only calls where {conditions[0]}" in report.scope("serve")["note"]


def test_where_on_markers_and_usdt(lab, markers):
    words = (
        "-m",
        "db:marked",
        "--where",
        "table = orders",
        "-u",
        "shop:query",
        "--where",
        "arg0<0",
    )
    cues = ["lookups 100", "queries 100"]
    report = lab.stat(*markers, *words, "--", lab.build("selectors.c"), cues=cues)
    assert report.calls() == {"marked": 20, "shop:query": 50}


@pytest.mark.parametrize("keep", [(), ("--slower-than", "1ns")])
def test_a_recording_keeps_conditions_and_results(lab, binary, keep):
    words = ("-f", "serve", "--by", "retval", "--where", "retval != 200", "--where", "id != 20")
    lab.scopetop("record", "-o", "run", *keep, *words, "--", binary).result()
    rows = json.loads(lab.run("report", "run", "--format", "json").stdout)["scopes"]
    assert {row["group"]: row["calls"] for row in rows} == {"404": 2, "500": 1, "-1": 1}


def test_a_report_shows_the_values_that_stat_does(lab, binary):
    words = ("-f", "serve", "--by", "c->cmd->name", "--where", "c->load > 0", "--where", "id <= 5")
    words += ("-f", "depth", "-f", "forward", "--by", "retval", "--", binary, "forward")

    def values(report):
        return {
            (row["name"], row["group"], row["note"], row["calls"]): sorted(
                # Addresses differ from run to run.
                str({name: re.sub("^0x.*", "0x", repr(value).strip("'")) for name, value in args})
                for args in (call["args"].items() for call in row["slowest"])
            )
            for row in report["scopes"]
        }

    lab.scopetop("record", "-o", "run", *words).result()
    live = values(lab.stat(*words))
    assert values(json.loads(lab.run("report", "run", "--format", "json").stdout)) == live
    assert len(live) == 6 and "'c->load': '0.5'" in str(live) and "'retval': '404'" in str(live)


def test_the_slowest_calls_show_parameters_and_result_unasked(lab, binary):
    report = lab.stat("-f", "serve", "--", binary)
    (call,) = [c["args"] for c in report.scope("serve")["slowest"] if c["args"]["id"] == 7]
    assert list(call) == ["c", "id", "path", "retval"]
    assert (call["path"], call["retval"]) == ("/shop", -1)
    assert shown(lab.stat("-f", "serve", "--no-params", "--", binary), "serve") == {}
    assert 'id=7 path="/shop" retval=-1' in lab.run("stat", "-f", "serve", "--", binary).stdout


@pytest.mark.parametrize("how", BUILDS)
def test_an_unasked_result_is_right_or_left_out(lab, how):
    report = lab.stat("-f", "kept", "-f", "chosen", "--", build(lab, "call_data.c", how))
    kept, chosen = ([c["args"] for c in report.scope(f)["slowest"]] for f in ("kept", "chosen"))
    assert {call["value"]: call["retval"] for call in kept} == {0: -9, 1: -8, 2: -7}
    results = {call["which"]: call["retval"] for call in chosen if "retval" in call}
    assert 0 in results and results.items() <= {0: 0, 1: 4000000000, 2: -1}.items()


def test_the_groups_of_a_scope_share_one_note(lab, binary):
    done = lab.run("stat", "-f", "serve", "--by", "retval", "--where", "id > 1", "--", binary)
    assert done.stdout.count("Note on serve: only calls where id > 1") == 1


def test_arg_n_is_a_register_and_says_when_that_misleads(lab, binary):
    report = lab.stat("-f", "shifted", "--by", "arg1", "-f", "lookup", "--by", "arg0", "--", binary)
    assert "does not hold parameter 1" not in str(report.scope("lookup", group="1")["note"])
    assert report.scope("shifted")["note"] is None  # p is in rsi, after the room for the result
    note = lab.stat("-f", "shifted", "--by", "arg0", "--", binary).scope("shifted")["note"]
    assert "arg0 is a register, and here does not hold parameter 0 (x)" in note


@pytest.mark.parametrize(
    "words, says",
    [
        ("serve --by c->cmd->nmae", "did you mean 'name'? Its fields are arity, name"),
        ("serve --by c->a", "its fields are tag, raw, load, argv, marks, id"),
        (
            "serve --where c->cmd->access==READ",
            "did you mean 'READS'? Its values are READS, WRITES",
        ),
        ("serve --by request", "its parameters are c, id, path"),
        ("serve --by id.x", "'id' has the type int, which has no fields"),
        ("serve --by str(id)", "which is not text"),
        ("serve --by c->marks[3]", "has only 3 elements"),
        ("serve --where id==many", "compares a number with text"),
        ("shifted --by p", "name one of its fields: left, right"),
        ("shifted --by x", "floating-point registers cannot be read"),
        ("lookup --by retval", "it returns nothing"),
    ],
)
def test_mistakes_are_explained(lab, binary, words, says):
    done = lab.run("stat", "-f", *words.split(), "--", binary)
    assert done.returncode == 1 and says in done.stderr, done.stderr


@pytest.mark.parametrize("flag", ["-g0", "-g1"])
def test_without_debug_information_it_says_what_to_install(lab, flag):
    done = lab.run("stat", "-f", "serve", "--by", "id", "--", lab.build("call_data.c", flag))
    assert done.returncode == 1 and "-dbgsym" in done.stderr and "with -g" in done.stderr


def test_a_missing_dwo_file_is_named(lab):
    source = lab.copy(FIXTURES / "call_data.c")
    check(need("gcc"), "-g", "-gsplit-dwarf", source, "-o", "split", cwd=lab.dir)
    (part,) = lab.dir.glob("*.dwo")
    part.unlink()
    done = lab.run("stat", "-f", "serve", "--by", "id", "--", lab.dir / "split")
    assert done.returncode == 1 and f"{part.name}; put that file back" in done.stderr


def test_a_glob_skips_what_lacks_the_name_or_is_excepted(lab, binary):
    words = ("-f", "call_data:[dfl]*[dhp]", "--by", "id", "--except", "look*")
    report = lab.stat(*words, "--", binary, "forward")
    assert report.calls() == {"7": 1, "15": 1, "16": 1}
    assert report.skipped() == {"depth": "unreadable-argument", "find": "unreadable-argument"}


def listed(lab, path, name):
    (scope,) = json.loads(lab.run("list", path, name, "--format", "json").stdout)["scopes"]
    return scope


@pytest.mark.rootless
@pytest.mark.parametrize("compression", ["none", "zlib", "zlib-gnu", "zstd"])
def test_list_shows_parameters(lab, binary, compression):
    check(need("objcopy"), f"--compress-debug-sections={compression}", binary)
    scope = listed(lab, binary, "serve")
    assert [(p["type"], p["name"]) for p in scope["parameters"]] == [
        ("struct client *", "c"),
        ("int", "id"),
        ("const char *", "path"),
    ]
    assert scope["result_type"] == "int" and scope["source_file"].endswith("call_data.c")
    signature = "(struct client *c, int id, const char *path) -> int"
    assert signature in lab.run("list", binary, "serve").stdout
