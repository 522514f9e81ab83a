// What the labelling page does. The server's word decides: nothing counts as saved before it.

import { $, all, draw, wording } from "./draw.js";
import { Viewer } from "./viewer.js";

const SETTLE_MS = 500; // on screen for this long before it can be answered: outlasts a double press
const POLL_MS = 1500;
const TIMEOUT_MS = 60_000;
const ZOOM_STEP = 1.5;
const GONE = "The server is not answering. Every answer marked as saved is safe. " +
  "Start “lesionlab label” again and open the link that it prints.";

const viewer = new Viewer($("stage"), $("picture"), $("scale"));
const page = {
  queries: [], next: {}, // from the server
  round: 0, query: null, // on screen; no query means the round's overview
  ids: [], number: 0, image: "loading", // the lesion's images; then "seen", "broken" or "lost"
  who: "", undo: [], busy: false, saved: "", problem: "", offline: "",
};
let showings = 0;
let changes = 0;

const redraw = () => draw(page, { show, showImage });
const find = (key) => page.queries.find((query) => query.query === key);
const firstOpen = () => page.queries.find((query) => !query.answer);
const lastRound = () => page.queries.at(-1)?.round ?? 0;
const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

async function call(path, body, read = "json") {
  const post = body && {
    method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body),
  };
  let response, content;
  try {
    response = await fetch(path, { ...post, signal: AbortSignal.timeout(TIMEOUT_MS) });
    content = await (response.ok ? response[read]() : response.json().catch(() => ({})));
  } catch {
    response = null;
  }
  page.offline = !response || response.status === 403 ? GONE : "";
  if (page.offline) throw new Error("The server did not answer.");
  if (!response.ok) throw new Error(content.error ?? `The server failed (${response.status}).`);
  return content;
}

function show(query) {
  Object.assign(page, { query: query?.query, round: query?.round ?? page.round, ids: [] });
  $("details").open = false; // A file's name can give its diagnosis away.
  showImage(0);
}

async function showImage(number) {
  const showing = ++showings;
  const stale = () => showing !== showings;
  const { query } = page;
  const picture = $("picture");
  Object.assign(page, { number, image: "loading" });
  picture.hidden = true;
  $("notice").textContent = "Loading…";
  redraw();
  if (!query) return;
  try {
    const ids = await call(`lesion/${query}`);
    if (stale()) return;
    page.ids = ids;
    const content = await call(`lesion/${query}/${number}`, null, "blob");
    if (stale()) return;
    URL.revokeObjectURL(picture.src);
    picture.src = URL.createObjectURL(content);
    await picture.decode();
    if (stale()) return;
    picture.hidden = false;
    viewer.fit();
    $("notice").textContent = "";
  } catch (error) {
    if (stale()) return;
    $("notice").textContent = error.message;
  }
  const outcome = picture.hidden ? (page.offline ? "lost" : "broken") : "seen";
  redraw();
  await new Promise(requestAnimationFrame); // Never comes while the tab is out of sight.
  await pause(SETTLE_MS);
  if (stale()) return;
  page.image = outcome;
  redraw();
}

// Send one change at a time, and say whether the server has it.
async function send(path, body, failure) {
  changes++;
  page.busy = true;
  redraw();
  try {
    const { queries, next } = await call(path, body);
    Object.assign(page, { queries, next, problem: "" });
    return true;
  } catch (error) {
    page.problem = `${failure} ${error.message}`;
    return false;
  } finally {
    changes++;
    page.busy = false;
    redraw();
  }
}

async function save(query, answer, replaces) {
  page.saved = "Saving…";
  const body = { query: query.query, answer, replaces, who: page.who };
  const saved = await send("answer", body, "Not saved.");
  const now = `Saved: lesion ${query.position}, ${wording(find(query.query).answer).toLowerCase()}`;
  page.saved = saved ? now : "Not saved";
  redraw();
  return saved;
}

async function answer(choice) {
  const query = find(page.query);
  if (!page.who) return introduce();
  if (!(await save(query, choice, query.serial))) return;
  const { serial } = find(query.query);
  if (serial !== query.serial) page.undo.push({ before: query, serial });
  const open = page.queries.filter((one) => one.round === query.round && !one.answer);
  show(open.find((one) => one.position > query.position) ?? open[0]);
}

// Take back this tab's last answer or, if it has given none, the answer on screen.
async function undo() {
  if (!page.who) return introduce();
  const shown = find(page.query);
  const step = page.undo.pop();
  const { before, serial } = step ?? { before: { ...shown, answer: "" }, serial: shown.serial };
  if (await save(before, before.answer, serial)) {
    const earlier = page.undo.findLast((one) => one.serial === before.serial);
    if (earlier) earlier.serial = find(before.query).serial;
    show(before);
  } else if (step && page.offline) {
    page.undo.push(step);
  }
}

function move(by) {
  const { round, position } = find(page.query);
  show(page.queries.find((query) => query.round === round && query.position === position + by));
}

function introduce() {
  $("typed").value = page.who;
  $("introduction").showModal();
}

async function poll() {
  const before = changes;
  try {
    const { queries, next, name, longestName } = await call("state");
    if (before === changes && !page.busy) {
      const first = !page.next.state;
      const waiting = !page.query && page.round === lastRound();
      Object.assign(page, { queries, next });
      if (waiting && lastRound() > page.round) {
        Object.assign(page, { round: lastRound(), undo: [], saved: "" });
        show(firstOpen());
      } else if (page.image === "lost") {
        showImage(page.number);
      }
      if (first) {
        $("typed").maxLength = longestName;
        page.who = sessionStorage.getItem(location.pathname) ?? name ?? "";
        if (!page.who) introduce();
      }
    }
  } catch (error) {
    page.offline ||= error.message;
  }
  redraw();
  setTimeout(poll, POLL_MS);
}

for (const choice of all("#answers button")) choice.onclick = () => answer(choice.dataset.answer);
for (const button of all(".undo")) button.onclick = undo;
const [zoomOut, zoomIn, fit] = all("#zoom button");
zoomOut.onclick = () => viewer.zoom(1 / ZOOM_STEP);
zoomIn.onclick = () => viewer.zoom(ZOOM_STEP);
fit.onclick = () => viewer.fit();
$("back").onclick = () => move(-1);
$("forward").onclick = () => move(1);
$("resume").onclick = () => show(firstOpen());
$("start").onclick = () => send(`next/${page.next.round}`, {}, "Not started.");
$("who").onclick = introduce;
$("rounds").onchange = ({ target }) => {
  page.round = Number(target.value);
  target.blur();
  show(null);
};
$("introduction").onsubmit = () => {
  page.who = $("typed").value.trim();
  sessionStorage.setItem(location.pathname, page.who);
  redraw();
};

// A key presses its button, so whatever disables or hides the button also stops the key.
addEventListener("keydown", (event) => {
  if ($("introduction").open || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.repeat && event.key === "Enter") event.preventDefault();
  const key = { "=": "+", backspace: "z" }[event.key.toLowerCase()] ?? event.key.toLowerCase();
  const button = all("[data-key]").find((one) => one.dataset.key === key && one.offsetParent);
  if (!button) return;
  event.preventDefault();
  if (!event.repeat) button.click();
});

poll();
