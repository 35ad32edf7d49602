// Whatever comes from the server is put in as textContent, so that nobody's text becomes markup.

const byId = (id) => document.getElementById(id);
const sleep = (seconds) => new Promise((done) => setTimeout(done, seconds * 1000));
const isOpen = (job) => job.state === "queued" || job.state === "running";
const speedUp = (point) => (point.seconds > 0 ? point.model_seconds / point.seconds : null);

async function api(method, path, body) {
  const headers = body ? { "Content-Type": "application/json" } : {};
  if (byId("token").value) headers.Authorization = `Bearer ${byId("token").value.trim()}`;
  const response = await fetch(`v1/${path}`, { method, headers, body: JSON.stringify(body) });
  if (response.status === 401) byId("token-label").hidden = false;
  const answer = await response.json();
  if (!response.ok) throw answer.error;
  return answer;
}

function showError(error) {
  const field = error?.field ?? "";
  const place = ["program", "inputs"].find((name) => field.startsWith(name)) ?? "other";
  for (const name of ["program", "inputs", "other"]) {
    const isHere = Boolean(error) && name === place;
    byId(`${name}-error`).hidden = !isHere;
    byId(`${name}-error`).textContent = isHere ? error.message.replace(/^program: /, "") : "";
    byId(name)?.setAttribute("aria-invalid", isHere);
  }
}

// The program, and what the server makes of it.

let compiled = null;
let view = "source";
let latestRequest = 0;

function subject() {
  const lines = byId("inputs").value.split("\n").filter((line) => line.trim());
  const inputs = lines.map((line) => {
    const [, name, type] = line.match(/^([^:=[]+)[:=](.*)$/) ?? [];
    if (!name) throw { field: "inputs", message: `expected name: type, got '${line}'` };
    return { name: name.trim(), type: type.trim() };
  });
  return { program: byId("program").value, inputs, backend: byId("backend").value };
}

function showResult() {
  for (const tab of document.querySelectorAll("[role=tab]")) {
    tab.setAttribute("aria-selected", tab.dataset.view === view);
  }
  if (!compiled) return;
  const warnings = compiled.warnings.map((warning) => `Warning: ${warning}\n`).join("");
  byId("result").textContent = (view === "explanation" ? warnings : "") + compiled[view];
  byId("machine").textContent = compiled.machine;
}

async function compile() {
  const request = ++latestRequest;
  let answer = null;
  let failure = null;
  try {
    answer = await api("POST", "compile", subject());
  } catch (error) {
    failure = error;
  }
  if (request !== latestRequest) return;
  compiled = answer ?? compiled;
  byId("result").classList.toggle("stale", !answer);
  showError(failure);
  showResult();
}

// The job that is watched.

let watchedId = null;

function shape(tag, attributes, text = "") {
  const element = document.createElementNS(byId("curve").namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return element;
}

function drawCurve(job) {
  const points = [...job.curve, job.progress].filter(speedUp);
  const trials = Math.max(job.progress.trials, 1);
  const top = 1 + Math.ceil(Math.max(0.01, ...points.map((point) => speedUp(point) - 1)) * 10) / 10;
  const x = (trial) => 48 + (460 * trial) / trials;
  const y = (ratio) => 160 - (145 * (Math.max(ratio, 1) - 1)) / (top - 1);
  const parts = [1, (1 + top) / 2, top].flatMap((ratio) => [
    shape("line", { x1: x(0), x2: x(trials), y1: y(ratio), y2: y(ratio) }),
    shape("text", { x: 42, y: y(ratio) + 4, "text-anchor": "end" }, `${ratio.toFixed(2)}×`),
  ]);
  const steps = points.map((point) => `H${x(point.trials)}V${y(speedUp(point))}`).join("");
  parts.push(
    shape("path", { d: `M${x(0)} ${y(1)}${steps}` }),
    shape("text", { x: x(0), y: 180 }, "0"),
    shape("text", { x: x(trials), y: 180, "text-anchor": "end" }, `${job.progress.trials} trials`),
  );
  byId("curve").replaceChildren(...parts);
}

function describe(job) {
  const ratio = speedUp(job.progress);
  const time = `${Number((job.progress.seconds * 1e6).toPrecision(4))} µs a run`;
  const figures = ratio ? `${time}, ${ratio.toFixed(2)}× the model's plan` : "nothing measured yet";
  return `Job ${job.id}, ${job.state}: ${job.error ?? figures}`;
}

async function watch(id) {
  if (watchedId === id) return;
  watchedId = id;
  for (let query = ""; ; await sleep(0.25)) {
    const job = await api("GET", `jobs/${id}${query}`).catch(() => null);
    if (watchedId !== id) return;
    if (!job) continue;
    byId("watched").hidden = false;
    byId("caption").textContent = describe(job);
    drawCurve(job);
    if (!isOpen(job)) break;
    query = `?revision=${job.revision}&wait=20`;
  }
  await Promise.all([listJobs(), compile()]);
}

// The list.

let listed = "";

function button(text, action) {
  const element = document.createElement("button");
  element.textContent = text;
  element.onclick = () => action().catch(showError);
  return element;
}

function rowOf(job) {
  const cancel = () => api("DELETE", `jobs/${job.id}`).then(listJobs);
  const contents = [
    button(job.id, () => watch(job.id)),
    job.title,
    job.backend,
    job.state,
    speedUp(job.progress) && !isOpen(job) ? `${speedUp(job.progress).toFixed(2)}×` : "",
    isOpen(job) ? button("Cancel", cancel) : "",
  ];
  const row = document.createElement("tr");
  for (const content of contents) row.insertCell().append(content);
  row.title = job.error ?? job.title;
  return row;
}

async function listJobs() {
  const { jobs } = await api("GET", "jobs?limit=20").catch(() => ({}));
  // Rows are replaced only when they change, or a click could land between two versions.
  const states = JSON.stringify(jobs?.map((job) => [job.id, job.state]));
  if (!jobs || states === listed) return;
  listed = states;
  byId("jobs").replaceChildren(...jobs.map(rowOf));
  byId("no-jobs").hidden = jobs.length > 0;
}

async function tune() {
  const seconds = Number(byId("seconds").value);
  const job = await api("POST", "jobs", { ...subject(), seconds });
  showError(null);
  await Promise.all([listJobs(), watch(job.id)]);
}

async function start() {
  const offered = await api("GET", "backends");
  const names = [...new Set([offered.default, ...offered.backends])];
  byId("backend").replaceChildren(...names.map((name) => new Option(name)));
  await Promise.all([compile(), listJobs()]);
}

let typing = null;
for (const id of ["program", "inputs"]) {
  byId(id).oninput = () => {
    clearTimeout(typing);
    typing = setTimeout(compile, 300);
  };
}
for (const tab of document.querySelectorAll("[role=tab]")) {
  tab.onclick = () => {
    view = tab.dataset.view;
    showResult();
  };
}
byId("backend").onchange = compile;
byId("token").onchange = () => start().catch(showError);
byId("tune").onclick = () => tune().catch(showError);
setInterval(() => document.hidden || listJobs(), 2000);
start().catch(showError);
