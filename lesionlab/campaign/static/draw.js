// Put the page's state on the screen. Text from the server is only ever set as text.

export const $ = (id) => document.getElementById(id);
export const all = (selector) => [...document.querySelectorAll(selector)];
export const wording = (answer) =>
  answer ? document.querySelector(`#answers [data-answer=${answer}] span`).textContent : "Open";

export function draw(page, actions) {
  const { queries, who, problem, offline } = page;
  const inRound = queries.filter((query) => query.round === page.round);
  const current = inRound.find((query) => query.query === page.query);
  $("who").textContent = who || "Who is labelling?";
  text($("problem"), offline || problem);
  $("problem").hidden = !(offline || problem);
  for (const line of all(".saved")) text(line, page.saved);
  for (const undo of all(".undo")) undo.disabled = page.busy || !(page.undo.length || current?.answer);
  drawHeader(page, inRound, actions);
  $("labelling").hidden = !current;
  $("summary").hidden = Boolean(current);
  if (current) drawLesion(page, current, inRound, actions);
  else drawSummary(page, inRound, actions);
}

function drawHeader(page, inRound, { show }) {
  const rounds = [...new Set(page.queries.map((query) => query.round))];
  fill($("rounds"), rounds, (round) => new Option(`Round ${round}`, round));
  $("rounds").value = page.round;
  $("rounds").hidden = !rounds.length;
  fill($("steps"), [...inRound, null], (query) => {
    if (!query) return button(() => show(null), "Overview");
    const step = button(() => show(query), String(query.position));
    step.dataset.answer = query.answer;
    step.title = step.ariaLabel = `Lesion ${query.position}: ${wording(query.answer)}`;
    return step;
  });
  const at = inRound.findIndex((query) => query.query === page.query);
  if (mark($("steps"), at < 0 ? inRound.length : at)) {
    $("steps").children[at]?.scrollIntoView({ block: "nearest", inline: "nearest" });
  }
  $("steps").hidden = !inRound.length;
}

function drawLesion(page, query, inRound, { showImage }) {
  text($("title"), `Lesion ${query.position} of ${inRound.length}`);
  const when = new Date(query.time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
  const open = inRound.filter((one) => !one.answer).length;
  const standing = `${wording(query.answer)}, by ${query.who}\n${when}`;
  text($("standing"), query.answer ? standing : `${open} left in this round`);
  for (const choice of all("#answers button")) {
    const { answer } = choice.dataset;
    const allowed = page.image === "seen" || (page.image === "broken" && answer === "unusable");
    choice.disabled = page.busy || !allowed;
    choice.ariaPressed = answer === query.answer;
  }
  $("back").disabled = query.position === 1;
  text($("name"), page.ids[page.number] ?? "");
  $("others").hidden = page.ids.length < 2;
  fill($("others"), page.ids.map((_, number) => [query.query, number]), ([, number]) => {
    const other = button(() => showImage(number), thumbnail(query, number));
    other.dataset.key = number + 1;
    other.ariaLabel = `Image ${number + 1}`;
    return other;
  });
  mark($("others"), page.number);
}

function drawSummary(page, inRound, { show }) {
  const { round, state, command, log, tail } = page.next;
  const open = page.queries.some((query) => !query.answer);
  const left = inRound.filter((query) => !query.answer).length;
  const latest = !open && page.round === round - 1;
  const advice = {
    "no command": "Every answer is saved. Run the experiment's command again for the next round.",
    ready: "Every answer is saved. Choose a lesion to change its answer, or go on.",
    running: `Learning from your answers. Round ${round} opens here when it is ready.`,
    failed: `Round ${round} could not be prepared. Your answers are safe. The output says why.`,
    ended: "The command ended with no new round: the campaign may be complete. Your answers are safe.",
  };
  const outcome = `Round ${page.round}${left ? `: ${left} left to answer` : " is complete"}`;
  text($("outcome"), inRound.length ? outcome : "Nothing to label yet");
  text($("advice"), latest ? advice[state] : "Choose a lesion to see it or to change its answer.");
  $("advice").hidden = !inRound.length;
  $("resume").hidden = !open;
  $("start").hidden = !latest || ["no command", "running"].includes(state);
  $("start").disabled = page.busy;
  text($("start").firstChild, state === "ready" ? `Start round ${round}` : "Run again");
  $("working").hidden = !latest || state !== "running";
  $("output").hidden = !latest || !command;
  if (changed($("output"), state)) $("output").open = state === "failed";
  text($("log"), [`$ ${command}`, tail, log && `The whole log: ${log}`].filter(Boolean).join("\n\n"));
  fill($("cards"), inRound, (query) => {
    const caption = document.createElement("span");
    caption.textContent = `${query.position} · ${wording(query.answer)}`;
    const card = button(() => show(query), thumbnail(query, 0), caption);
    card.dataset.answer = query.answer;
    return card;
  });
}

// Drawing is repeated every second or two. What has not changed is left alone, so that it keeps
// its focus, its selection and its loaded images.
const drawn = new WeakMap();

function changed(element, value) {
  const before = drawn.get(element);
  drawn.set(element, JSON.stringify(value));
  return before !== drawn.get(element);
}

function fill(parent, items, make) {
  if (changed(parent, items)) parent.replaceChildren(...items.map(make));
}

function text(element, words) {
  if (element.textContent !== words) element.textContent = words;
}

function mark(parent, index) {
  const moved = parent.children[index]?.ariaCurrent !== "true";
  [...parent.children].forEach((child, at) => (child.ariaCurrent = at === index));
  return moved;
}

function button(onclick, ...content) {
  const element = Object.assign(document.createElement("button"), { onclick });
  element.append(...content);
  return element;
}

function thumbnail(query, number) {
  const src = `lesion/${query.query}/${number}?thumbnail`;
  return Object.assign(new Image(), { loading: "lazy", alt: "", src });
}
