// Adding specimens: by dropping files or folders, or by choosing files.

import { get, post, refreshStatus, status } from "./api.js";
import { dialog, field, link, quiet, tell } from "./parts.js";
import { counted, element } from "./shared/overlay.js";

const MOST_FILES = 5000; // in one drop

// Each folder's files, by its name
async function foldersIn(folder, found) {
  const [reader, files] = [folder.createReader(), []];
  found.push([folder.name, files]);
  const more = () => new Promise((resolve, reject) => reader.readEntries(resolve, reject));
  for (let entries = await more(); entries.length; entries = await more()) {
    for (const entry of entries.filter(({ name }) => !name.startsWith("."))) {
      if (entry.isDirectory) await foldersIn(entry, found);
      else files.push(await new Promise((resolve, reject) => entry.file(resolve, reject)));
      refuseTooMany(found.reduce((sum, [, own]) => sum + own.length, 0));
    }
  }
}

function refuseTooMany(count) {
  if (count > MOST_FILES) {
    const fix = "To add more, put them in the folder of photos, and start urine-lab review again.";
    throw new Error(`Nothing was added: you can drop up to ${MOST_FILES} files at once. ${fix}`);
  }
}

// A name that is typed twice must not join two specimens unnoticed.
async function isMeant(name) {
  const { specimen } = await get("known", { name });
  if (!specimen || location.hash === link({ specimen })) return true;
  return dialog("Add to a specimen?", [quiet(`There is a specimen ${specimen} already. These photos would be counted with its own.`)], "Add to it");
}

async function addSpecimen(name, files) {
  refuseTooMany(files.length);
  const fields = [
    quiet(`${counted(files.length, "file")}. To add to a specimen, give its name.`),
    field("Specimen", { name: "specimen", value: name, required: true, pattern: ".*\\S.*" }),
    field("Patient (optional). One patient's specimens are never divided between training and testing.", { name: "patient" }),
  ];
  if (status.asks_pixel_size) fields.push(field("Pixel size in µm, unless the files state it", { name: "pixel_size", type: "number", step: "any", min: 0 }));
  const answer = await dialog("Add a specimen", fields, "Add");
  if (!answer || !(await isMeant(answer.specimen))) return undefined;
  const facts = Object.fromEntries(Object.entries(answer).filter(([, value]) => value));
  let [added, specimen] = [0];
  for (const [at, file] of files.entries()) {
    document.getElementById("saved").textContent = `Adding ${at + 1} of ${files.length}…`;
    try {
      if (file.size > status.most_bytes) throw new Error(`it is over ${status.most_bytes / 1e6} MB.`);
      ({ specimen } = await post("photos", file, { ...facts, name: file.name }));
      added += 1;
    } catch ({ message }) {
      tell(message.startsWith(file.name) ? message : `${file.name} was not added: ${message}`, { fault: true });
    }
  }
  document.getElementById("saved").textContent = "";
  if (added) tell(`Added ${counted(added, "file")} to ${specimen}.`);
  await refreshStatus();
  return specimen;
}

async function addAll(groups) {
  const filled = groups.filter(([, files]) => files.length);
  if (!filled.length) tell("That holds no files.");
  for (const [name, files] of filled) {
    const specimen = await addSpecimen(name, files);
    if (specimen && filled.length === 1) location.hash = link({ specimen });
  }
}

export function chooseFiles(name = "") {
  const input = element("input", { type: "file", multiple: true, onchange: () => addAll([[name, [...input.files]]]) });
  input.click();
}

export function takeDrops(shownSpecimen) {
  const sign = document.getElementById("drop");
  addEventListener("dragover", (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    sign.hidden = false;
  });
  addEventListener("dragleave", (event) => event.relatedTarget || (sign.hidden = true));
  addEventListener("dragstart", (event) => event.preventDefault()); // a close-up is no new photo
  addEventListener("drop", async (event) => {
    event.preventDefault();
    sign.hidden = true;
    // The items can be read only until the first await.
    const items = [...event.dataTransfer.items].filter(({ kind }) => kind === "file").map((item) => [item.webkitGetAsEntry(), item.getAsFile()]);
    const groups = [[shownSpecimen() ?? "", items.filter(([entry]) => !entry?.isDirectory).map(([, file]) => file)]];
    for (const [entry] of items) if (entry?.isDirectory) await foldersIn(entry, groups);
    await addAll(groups);
  });
}
