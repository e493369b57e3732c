import io
import json
import tarfile
import zipfile

import pytest

from monkey.agent.storage.listing import stamps
from monkey.client.project.code import list_code
from monkey.client.project.contents import Contents
from monkey.client.project.mentions import mentioned
from monkey.client.project.root import find_project
from monkey.client.reporter import Reporter
from monkey.common.answers import Answers
from monkey.common.errors import UsageError
from monkey.common.home import Home
from monkey.spec.job.config import Code
from monkey.spec.job.private_files import keys_in
from tests.harness import git

PEM = "-----BEGIN OPENSSH PRIVATE KEY-----\n" + "b3BlbnNzaC1rZXktdjEAAAAABG5vbmU\n" * 3
SECRET = "abcd1234" * 5


class Person(Reporter):
    def __init__(self, answer):
        self.answer, self.asked = answer, []

    def ask(self, question):
        self.asked.append(question)
        return self.answer


@pytest.fixture
def sort(tmp_path):
    def sort(files, *command, answer=None, named=()):
        root = tmp_path / "p"
        for path, content in files.items():
            (root / path).parent.mkdir(parents=True, exist_ok=True)
            (root / path).write_bytes(content if isinstance(content, bytes) else content.encode())
        git(root, "init")
        code = list_code(str(root), [Code(), *map(Code, named)], set())
        contents = Contents(Home(tmp_path / "home"), str(root), code, named)
        contents.person = Person(answer)
        contents.sort(mentioned(str(root), ".", [command]), contents.person)
        contents.sent = {path for path, _ in stamps(code.listing)} - {".gitignore"}
        return contents

    return sort


PROJECT = {
    ".gitignore": "data/*\n!.gitkeep\ncheckpoints/\nconf/local/\n*.so\n_version.py\n.env\n*.log\n.mypy_cache\nwandb",
    "data/.gitkeep": "",
    "data/a.csv": "1",
    "checkpoints/last.pt": "w",
    "checkpoints/checkpoint-5/m.pt": "w",
    "checkpoints/logs/a": "",
    "conf/local/default.yaml": "lr: 0.5",
    "p/__init__.py": "",
    "p/_C.so": "",
    "p/_version.py": "",
    ".env": "LR=0.5",
    "run.log": "",
    ".mypy_cache/x": "",
    "wandb/run-1/config.yaml": "",
}
CODE = {"data/.gitkeep", "p/__init__.py"}


def test_each_kind_of_ignored_file_goes_its_own_way(sort):
    found = sort(PROJECT)
    assert found.sent == CODE
    assert set(found.private.topics) == {".env", "conf/local/default.yaml"}
    assert {path for path, _ in stamps(found.builds)} == {"p/_C.so", "p/_version.py"}
    assert set(found.extras().folders) == {"data", "checkpoints", "checkpoints/logs", "wandb"}
    assert found.private.staying() == {".env": "env", "conf/local/default.yaml": "settings"}
    assert not found.private.encoded(far=True)


def test_ignored_data_is_mentioned_until_it_is_answered_for_and_asked_about_once(sort):
    for _ in range(2):
        (note,) = sort(PROJECT).notes
        assert "git ignores it: data." in note
    assert "data/a.csv" in sort(PROJECT, answer=True).sent
    again = sort(PROJECT, answer=False)
    assert ("data/a.csv" in again.sent, again.person.asked, again.notes) == (True, [], [])


def test_a_no_is_remembered_too(sort):
    sort(PROJECT, answer=False)
    again = sort(PROJECT, answer=True)
    assert (again.sent, again.notes, again.left_out["data"]) == (CODE, [], "data")


def test_large_ignored_data_is_a_dataset(sort):
    found = sort({**PROJECT, **{f"data/{n}": "" for n in range(1001)}}, answer=True)
    assert (found.datasets, found.sent) == (["data"], {"p/__init__.py"})


@pytest.mark.parametrize(
    ("command", "sent"),
    [
        (["eval", "--ckpt=checkpoints/last.pt"], {"checkpoints/last.pt"}),
        (["python t.py +ckpt=./checkpoints/last.pt>run.log"], {"checkpoints/last.pt"}),
        (["cat data/*"], {"data/a.csv"}),
        (["wc data/*.csv"], {"data/a.csv"}),
        (["t", "--data-dir", "data"], {"data/a.csv"}),
        (["t", "--config", "conf/local/default.yaml"], {"conf/local/default.yaml"}),
        (["t", "--out", "checkpoints/last.pt"], set()),
        (["t", "--resume", "checkpoints"], set()),
        (["t | tee run.log"], set()),
        ([". .env"], set()),
    ],
)
def test_what_the_command_reads_is_sent(sort, command, sent):
    assert sort(PROJECT, *command).sent - CODE == sent


@pytest.mark.parametrize(
    "command",
    [["--ckpt", "w/e=3-s=1.ckpt"], ["c=w/e=3-s=1.ckpt"], [r"t 'c=w/e\=3-s\=1.ckpt'"], [r"cat w/e\=3-s={1,2}.ckpt"]],
)
def test_a_path_may_hold_any_sign(sort, command):
    assert sort({".gitignore": "w", "w/e=3-s=1.ckpt": "", "w/other": ""}, *command).sent == {"w/e=3-s=1.ckpt"}


def test_a_name_like_an_outputs_does_not_hide_inputs(sort):
    files = {".gitignore": "local.yaml\ndata/\nexp/\ntrain_log_data/", "experiments/m/t.py": "", "conf/exp/a.yaml": ""}
    files |= {"experiments/m/local.yaml": "", "experiments/m/data/a.csv": "", "train_log_data/a": "", "conf/b.py": ""}
    found = sort(files, "t", "--out", "experiments/m/data/all.txt", answer=True)
    assert found.sent >= {"experiments/m/data/a.csv", "train_log_data/a"}
    assert set(found.private.topics) == {"experiments/m/local.yaml", "conf/exp/a.yaml"}


def test_folders_to_save_into_exist_and_one_that_may_be_read_is_mentioned_once(sort, tmp_path):
    (tmp_path / "results").mkdir()
    files = {".gitignore": "outputs", "outputs/exp1/a": "", "outputs/best_model/a": "", "outputs/2024-01-01/a": ""}
    found = sort(files, "t", "--model_dir", "outputs")
    assert found.extras().folders == ("outputs", "outputs/exp1", "../results")
    assert "--include outputs" in found.notes[0] and not sort(files, "t", "--model_dir", "outputs").notes


def test_a_hidden_folder_above_the_project_is_not_sent(sort, tmp_path):
    for path in (".config/gh/hosts.yml", "common.yaml"):
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).touch()
    found = sort({"t.py": ""}, "t", "../.config", "../.config/gh/hosts.yml", "../common.yaml")
    assert [path for path, listed in found.beside.items() if listed] == ["../common.yaml"]


def test_programs_in_a_build_folder_are_builds(sort, tmp_path):
    sort({".gitignore": "build", "build/bin/train": b"\x7fELF", "build/CMakeCache.txt": "", "build/lib/a.py": ""})
    (tmp_path / "p/build/bin/train").chmod(0o755)
    assert [path for path, _ in stamps(sort({}).builds)] == ["build/bin/train"]


def test_too_many_settings_in_one_folder_crowd_out_no_others(sort):
    files = {".gitignore": "*.json", "res/t.py": "", "z.json": "", **{f"res/{n}.json": "" for n in range(60)}}
    assert list(sort(files).private.topics) == ["z.json"]


def test_a_named_file_with_a_key_in_it_needs_an_answer(sort):
    found = sort({".gitignore": "rc", "rc": f"alias l=ls\nexport HF_TOKEN={SECRET}\n"}, "source rc")
    assert (found.sent, found.private.staying()) == (set(), {"rc": "env"})


def test_a_named_settings_file_with_a_key_in_it_travels_as_a_secret(sort):
    found = sort({".gitignore": "my.yaml", "my.yaml": f"api_key: {SECRET}"}, "t", "my.yaml")
    assert (found.sent, list(found.private.encoded(far=True))) == (set(), ["my.yaml"])


KEYS = {
    "deploy": PEM,
    "copy.txt": ("\ufeff" + PEM.replace("\n", "\r\n")).encode("utf-16-le"),
    "tls.pem": PEM.replace("OPENSSH", "RSA").replace("-----\n", "-----\nProc-Type: 4,ENCRYPTED\nDEK-Info: A,B\n\n"),
    "conf/sa.json": '{\n "type": "service_account",\n "private_key": "x"}',
    "adc.json": '{"refresh_token": "x", "type": "authorized_user"}',
    "aws.ini": f"[default]\r\naws_secret_access_key = {SECRET}\r\n",
    "me_accessKeys.csv": "\ufeffAccess key ID,Secret access key\r\nA,B",
    "kaggle.json": '{"username":"a","key":"b"}',
    "k.json": '\ufeff{"username":"a","key":"b"}',
    "hf": f"\ufeffhf_{SECRET}\n",
    "logins": "# mine\nmachine a login b password c",
    ".ssh/config": "",
    ".netrc": "",
}
HARMLESS = {
    "ca.pem": "-----BEGIN CERTIFICATE-----\nMIIBkTCB+wIJAJHGTVDEsZ3t\n",
    "deploy.pub": "ssh-ed25519 AAAA",
    "detect.py": f'SAMPLE = """{PEM}"""',
    "notes.txt": "It starts with -----BEGIN PRIVATE KEY----- and so on. Set aws_secret_access_key = <yours>",
    "s3.py": 'aws_secret_access_key="wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY"\ntoken = "hf_' + "x" * 34 + '"',
    "REVISION": SECRET,
    "settings.sh": "export LR=0.5",
    ".env.example": "TOKEN=",
}


def test_keys_are_left_out_whatever_they_are_called(sort):
    assert sort(HARMLESS).sent == set(HARMLESS)
    envs = dict.fromkeys([".env.local", ".env-prod", ".env~", ".env copy", ".env.distributed"], "A=1")
    envs |= {"aws.sh": f"# mine\nexport AWS_SECRET_ACCESS_KEY={SECRET}\n", "wandb_key.txt": SECRET}
    found = sort({**KEYS, **envs}, "ssh", "-i", "deploy")
    assert (found.sent, found.private.topics) == (set(HARMLESS), dict.fromkeys(envs, "env"))
    assert len(found.keys) == len(KEYS)
    assert "notes.txt" not in sort({"notes.txt": PEM}).sent, "a file that was harmless has become a key"


BODY = "MIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcwggSjAgEAAoIBAQC7VJTUt9Us8cKj"
PASTED = {
    "train.sh": f"export AWS_SECRET_ACCESS_KEY={SECRET}\npython train.py",
    "tls.py": f'KEY = (\n    b"-----BEGIN PRIVATE KEY-----\\n"\n    b"{BODY}\\n"\n)',
    "a/s3.py": "import boto3\n" * 3000 + f"connect('AKIA{'B' * 16}', '{SECRET}')",
    "conf.yaml": f"lr: 1\nhub: hf_{'abcdefghijklmnopq' * 2}",
    "log.py": f"wandb.login(key='{SECRET}')",
}


def test_source_with_a_key_pasted_into_it_travels_as_a_secret(sort):
    found = sort(PASTED, "sh", "train.sh")
    assert (found.sent, found.private.staying()) == (set(), dict.fromkeys(PASTED, "env"))
    assert sort({}, named=["log.py"]).sent == {"log.py"}


@pytest.mark.parametrize(("name", "padding"), [("n.ipynb", 0), ("large.py", 100_000)])
def test_what_cannot_travel_so_is_left_out_or_refused(sort, name, padding):
    text = " " * padding + json.dumps({"source": [f'os.environ["AWS_SECRET_ACCESS_KEY"] = "{SECRET}"\n']})
    assert ((found := sort({name: text})).sent, found.keys) == (set(), [name])
    with pytest.raises(UsageError, match=f"--include {name}"):
        sort({}, "run", name)


RANDOM, HEX = "q7Zk2LmW9xRt4VbN8cYp3HsD6fJa", "9f3c1e7a5b2d8046c7e1a93f5d2b8e60"


def test_a_random_string_with_a_keys_name_is_a_key_whatever_its_kind(sort):
    pasted = [
        f'client = Client(api_key="{RANDOM}")',
        f"os.environ['COMET_KEY'] = '{HEX}'",
        f'os.getenv("BOT_TOKEN", "{RANDOM}")',
        f'password: str = "{RANDOM}"',
        f'headers = {{"Authorization": "Bearer {RANDOM}"}}',
        f'connect("postgres://me:{RANDOM}@db/x")',
        f"login(token='{RANDOM}')",
        f'openai_key = "{RANDOM}"',
        f'system("python eval.py --api-key {RANDOM} --n 1")',
        f'Client("AIzaSy{RANDOM}ab-_d")',
        f'Groq("gsk_{RANDOM}{RANDOM[:24]}")',
        f'post("https://hooks.slack.com/services/T01/B04/{RANDOM[:24]}")',
    ]
    harmless = [
        f'sample = {{"token": "{HEX}", "key": "{RANDOM}", "sha256": "{HEX}"}}',
        f'PUBLIC_KEY = "{RANDOM}"',
        f'DATASET_KEY = "{HEX}"\nFIRST_SCENE_TOKEN = "{HEX}"\nS3_KEY = "sets/{HEX}/train.parquet"',
        f'MODEL_KEY = "ViTB16SigLIP384webli"\nsystem("python show.py --sample-token {HEX} --revision {HEX}")',
        'api_key = self.settings.defaultApiKeyForGpt4Models\npassword = "your-password-goes-here-1"',
        'MODEL_KEY = "meta-llama/Llama-3.1-8B-Instruct"\nEOS_TOKEN = "reserved_special_token_128"',
    ]
    found = sort({f"{number}.py": text for number, text in enumerate([*harmless, *pasted])})
    assert found.sent == {f"{number}.py" for number in range(len(harmless))}
    assert len(found.private.staying()) == len(pasted)


def archive(name, members):
    packed = io.BytesIO()
    if name.endswith(".zip"):
        with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as file:
            for path, text in members.items():
                file.writestr(path, text)
    else:
        with tarfile.open(fileobj=packed, mode="w:gz") as file:
            for path, text in members.items():
                (member := tarfile.TarInfo(path)).size = len(text)
                file.addfile(member, io.BytesIO(text.encode()))
    return packed.getvalue()


def test_an_archive_with_a_key_and_a_large_file_with_the_users_own_are_not_sent(sort, monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", RANDOM)
    contents = {"a.zip": {"x/deploy": PEM}, "b.tgz": {"me/.aws/config": ""}, "plain.zip": {"a": "1", ".env": "LR=1"}}
    files = {name: archive(name, members) for name, members in contents.items()}
    files |= {"damaged.tar.gz": files["b.tgz"][:30], "log.txt": "." * ((2 << 20) - 9) + RANDOM}
    assert sort(files).sent == {"plain.zip", "damaged.tar.gz"}
    with pytest.raises(UsageError, match=r"--include log\.txt"):
        sort({}, "cat", "log.txt")


def test_an_ignored_key_is_not_sent_for_being_named_or_among_data(sort):
    found = sort({".gitignore": "k\nd\n*.json", "k": PEM, "d/k": PEM, "d/x": "", "s.json": KEYS["adc.json"]}, "k d")
    assert (found.sent, found.private.topics) == ({"d/x"}, {})


def test_a_key_that_code_names_is_taken_only_while_it_is_named(sort):
    assert sort({"k": PEM, ".env": ""}, named=["k", ".env"]).sent == {"k", ".env"}
    assert not sort({}).sent


def test_only_keys_are_masked():
    text = f"""\ufeffLR=0.5\r\nexport WANDB_API_KEY="{SECRET}"\r\nDB=postgres://me:hunter22@h/db\r\nDATA=/data/in1k
    PASSWORD='two words' # note\nMAX_TOKENS=2048\nEOS_TOKEN=<|endoftext|>\nTOKEN=${{OTHER}}\nMODEL=bert-base-uncased"""
    assert list(keys_in(text.encode())) == [SECRET, "hunter22", "two words"]
    odd = b'DB_PASSWORD=123456789\nSECRET=$2b$12$abc\nPW=Tr0ub4dor\nDB_PASS=horse battery # x\nA_PASS="ab\\"cdefg"'
    assert list(keys_in(odd)) == ["123456789", "$2b$12$abc", "Tr0ub4dor", "horse battery", 'ab\\"cdefg', 'ab"cdefg']


def test_a_home_folder_is_never_an_implied_project(tmp_path, monkeypatch):
    (tmp_path / "work/p").mkdir(parents=True)
    git(tmp_path, "init")
    monkeypatch.setenv("HOME", str(tmp_path))
    for folder in (tmp_path, tmp_path.parent, "/"):
        monkeypatch.chdir(folder)
        assert find_project().is_home()
    (tmp_path / "job.yml").touch()
    monkeypatch.chdir(tmp_path / "work/p")
    assert (find_project().root, find_project().job_file) == (str(tmp_path / "work/p"), None)


def test_answers_belong_to_one_project(tmp_path):
    Answers(Home(tmp_path), "/a").set("env", True)
    assert [Answers(Home(tmp_path), root).get("env") for root in ("/a", "/b")] == [True, None]
