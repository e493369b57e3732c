"""Outputs: browsing, previews and downloads, wherever they are."""

import io
import zipfile
from urllib.parse import quote

import pytest
from playwright.sync_api import expect

SOAK = pytest.mark.soak
WRITE = r"""
mkdir -p out/deep
head -c 2000000 /dev/urandom > 'out/model[1].pt'
echo small > out/tiny.pt
printf '\357\273\277name,score\r\n"a,b",1\r\n' > out/deep/table.csv
echo odd > "$(printf 'caf\351 #?.txt')"
ln -s /etc/hostname link
head -c 5000 /dev/urandom > out/sample.png
echo changed >> edited.py
echo written
"""


def archive(site, address):
    with zipfile.ZipFile(io.BytesIO(site.get(address).body)) as zipped:
        return {each.filename.partition("/")[2]: zipped.read(each) for each in zipped.infolist() if not each.is_dir()}


@pytest.mark.parametrize(
    ("provider", "ended"),
    [("local", True), ("lab", False), pytest.param("local", False, marks=SOAK), pytest.param("lab", True, marks=SOAK)],
)
def test_outputs(monkey, site, provider, ended):
    monkey.write("kept.py", "code\n")
    monkey.write("edited.py", "code\n")
    blobs = set((monkey.home / "site/store/blobs").glob("*/*"))
    job = monkey.submit("-p", provider, WRITE + ("" if ended else "sleep 600"))
    monkey.until_state(job, "succeeded") if ended else monkey.until_logged(job, "written")
    base, model, odd = f"/jobs/{job}/outputs", quote("out/model[1].pt"), quote(b"caf\xe9 #?.txt")

    def new_blobs():
        return [blob.stat().st_size for blob in set((monkey.home / "site/store/blobs").glob("*/*")) - blobs]

    top = site.get(base).text
    assert ("edited.py" in top, "kept.py" in top, "Zip without 1 large model file" in top) == (True, False, True)
    table = site.get(f"{base}?path=out/deep/table.csv").text
    assert "<th>name</th><th>score</th>" in table
    assert "<td>a,b</td>" in table
    assert "<li>odd</li>" in site.get(f"{base}?path={odd}").text
    assert "no preview" in site.get(f"{base}?path={model}").text
    if not ended:
        assert len(site.get(f"{base}/file?path=out/sample.png&inline=true").body) == 5000
        assert 5000 not in new_blobs(), "a page that stays open would fill the disk"
    light = archive(site, f"{base}/archive?models=false")
    assert set(light) == {
        "out/tiny.pt",
        "out/sample.png",
        "out/deep/table.csv",
        "caf_udce9 #?.txt",
        "link",
        "edited.py",
    }
    assert light["link"] == b"/etc/hostname"  # the link itself
    if provider == "lab":
        assert 2_000_000 not in new_blobs(), "the model was brought home unasked"

    assert site.get(f"{base}/file?path={odd}").body == b"odd\n"
    for outside in ("link", "../order.json", "out/../../control", "/etc/hostname", "out"):
        site.get(f"{base}/file?path={outside}", 400)
        assert "<li>" not in site.get(f"{base}?path={outside}").text
    assert archive(site, f"{base}/archive?path=out")["model[1].pt"] == site.get(f"{base}/file?path={model}").body
    assert archive(site, f"/jobs/{job}/code/archive") == {"kept.py": b"code\n", "edited.py": b"code\n"}


def test_outputs_of_earlier_attempts_are_marked_and_can_be_chosen(monkey, page, site):
    line = "mkdir -p out; echo $MONKEY_ATTEMPT > out/n; [ $MONKEY_ATTEMPT = 2 ] || echo best > best.txt; exit 1"
    job = monkey.run("--persist", "out", "--retries", 1, line, state="failed")
    page.goto(base := f"/jobs/{job}/outputs")
    expect(page.locator("#entries tr", has_text="best.txt")).to_contain_text("from attempt 1")
    assert "<li>best</li>" in site.get(f"{base}?path=best.txt").text
    assert archive(site, f"{base}/archive") == {"best.txt": b"best\n", "out/n": b"2\n"}
    assert archive(site, f"{base}/archive?checkpoint=1") == {"out/n": b"1\n"}
    dropped = site.get(f"{base}?checkpoint=99").text
    assert "has no checkpoint 99" in dropped
    assert "keeps trying" not in dropped
    page.locator("#versions").get_by_text("Attempt 1").click()
    expect(page.locator("#versions [aria-current]")).to_have_text("Attempt 1")
    page.get_by_role("link", name="out/").click()
    page.get_by_role("link", name="n", exact=True).click()
    expect(page.locator("#preview")).to_have_text("1")


def test_a_preview_shows_no_part_of_a_number_as_the_whole(monkey, page):
    row = ",".join(["0.123456789"] * 40)
    monkey.write("wide.csv", f"{'n' * 500},{row}\n" * 150)
    monkey.write("line.txt", "0.123456789 " * 20_000)
    job = monkey.run("true")
    page.goto(f"/jobs/{job}/code?path=wide.csv")
    assert page.locator("#preview tr").last.locator("td").all_text_contents()[1:] == row.split(",")
    expect(page.get_by_text("Only the start is shown")).to_be_visible()
    page.goto(f"/jobs/{job}/code?path=line.txt")
    assert page.locator("#preview li").text_content().endswith(" 0.123456…")


def test_the_code_tab_says_which_attempt_ran_which_code(monkey, page, site):
    monkey.write("src/train.sh", "exit 1\n")
    job = monkey.run("sh", "src/train.sh", state="failed")
    old = monkey.info(job)["snapshot"]
    monkey.write("src/train.sh", "echo mended\n")
    monkey("retry", job, "--latest-code")
    new = monkey.until_state(job, "succeeded")["snapshot"]
    monkey("gc")
    assert monkey.info(job)["earlier_code"] == [], "no checkpoint came from it"
    page.goto(f"/jobs/{job}/code")
    expect(page.locator("#versions a")).to_have_text([f"Attempt 1 {old[:12]}", f"Attempt 2 {new[:12]}"])
    for name in ("Attempt 1", "src/"):
        page.get_by_role("link", name=name).first.click()
        expect(page.locator("#versions [aria-current]")).to_contain_text("Attempt 1")
    page.get_by_role("link", name="train.sh", exact=True).click()
    expect(page.locator("#preview")).to_have_text("exit 1")
    assert site.get(page.get_by_role("link", name="Download").get_attribute("href")).body == b"exit 1\n"
    assert archive(site, f"/jobs/{job}/code/archive?attempt=1") == {"src/train.sh": b"exit 1\n"}
    page.get_by_role("link", name="Attempt 2").click()
    expect(page.locator("#preview")).to_have_text("echo mended")


def test_the_code_tab_has_an_attempt_that_could_not_start(monkey, page):
    monkey.write("train.sh", "#!/no/such/shell\n")
    (monkey.project / "train.sh").chmod(0o755)
    job = monkey.run("./train.sh", "now", state="failed")
    (monkey.project / "train.sh").write_text("#!/bin/sh\n")
    monkey("retry", job, "--latest-code")
    monkey.until_state(job, "succeeded")
    page.goto(f"/jobs/{job}/code?attempt=1&path=train.sh")
    expect(page.locator("#versions a")).to_contain_text(["Attempt 1", "Attempt 2"])
    expect(page.locator("#preview")).to_have_text("#!/no/such/shell")


def test_a_long_name_leaves_its_download_in_view_on_a_phone(monkey, page):
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(f"/jobs/{monkey.run('touch', 'long' * 30)}/outputs")
    expect(page.get_by_role("link", name="Download")).to_be_in_viewport()


@SOAK
def test_clicking_through_to_a_download(monkey, page):
    page.goto(f"/jobs/{monkey.run(WRITE)}/outputs")
    for name in ("out/", "deep/", "table.csv"):
        page.get_by_role("link", name=name, exact=True).click()
    expect(page.locator("#preview td")).to_have_text(["a,b", "1"])
    with page.expect_download() as started:
        page.get_by_role("link", name="Download").click()
    assert started.value.suggested_filename == "table.csv"
    assert started.value.path().read_bytes() == b'\xef\xbb\xbfname,score\r\n"a,b",1\r\n'
