// Entry point: switches modes, receives files, and synchronizes the server's settings with the form.
import * as camera from "./camera.js";
import * as files from "./files.js";
import { $, connectToServer, onServerEvent, sendMessage, session, setText, showError, showPreview, uploadFile } from "./page.js";

const form = $("settings");
const fields = form.elements;
const editedNames = new Set(); // an edit before the first "hello" overrides the restored setting

function showSections() {
  for (const key of ["mode", "background", "view"]) {
    for (const section of document.querySelectorAll(`[data-${key}]`)) section.hidden = section.dataset[key] !== fields[key].value;
  }
  for (const slider of form.querySelectorAll("[type=range]")) slider.nextElementSibling.value = slider.value;
  setText($("background-name"), session.state.background?.name ?? "Choose an image or video");
  $("background-prompt").hidden = fields.background.value !== "file" || Boolean(session.state.background);
}

function sendSettings() {
  const { background, color, blur, choke, feather, despill, view, mode, preferredFormat } = fields;
  sendMessage({
    type: "settings",
    background: background.value === "color" ? color.value : background.value,
    blur: blur.valueAsNumber,
    choke: choke.valueAsNumber,
    feather: feather.valueAsNumber,
    despill: despill.value,
    view: view.value,
    mode: mode.value,
    color: color.value,
    format: preferredFormat.value,
  });
}

function applySetting(name, value) {
  editedNames.add(name);
  if (fields[name].value !== value) fields[name].value = value;
  if (session.isConnected) sendSettings();
  showSections();
  files.updateControls();
  files.requestPreview();
}

function restoreSettings({ background, format, ...settings }) {
  const values = { ...settings, background: background.startsWith("#") ? "color" : background, preferredFormat: format };
  for (const [name, value] of Object.entries(values)) if (!editedNames.has(name)) fields[name].value = value;
}

function setMode(mode) {
  camera.stopCamera();
  showPreview();
  if (session.isConnected) showError();
  applySetting("mode", mode);
}

function openFiles(role, fileList) {
  if (role === "input" && fields.mode.value !== "file") setMode("file");
  if (role === "background") applySetting("background", "file");
  if (fileList.length > 1) return showError(`The studio opens one file at a time, got ${fileList.length}. For a batch, use rmvit convert.`);
  uploadFile(role, fileList[0]);
}

onServerEvent("hello", ({ settings }) => {
  if (!session.key) restoreSettings(settings); // after a reconnection, the form is newer
  sendSettings();
});
onServerEvent("change", showSections);
onServerEvent("preview", ({ data }) => (camera.hasPendingFrames() ? camera : files).handlePreview(data));
onServerEvent("error", ({ message, request }) => showError(message, request));

form.oninput = ({ target }) => target.type !== "file" && applySetting(target.name, target.value);
form.onsubmit = (event) => event.preventDefault();
$("format").onchange = () => applySetting("preferredFormat", $("format").value);
$("split").oninput = () => $("compare").style.setProperty("--split", `${$("split").value}%`);
for (const radio of fields.mode) radio.onchange = () => setMode(radio.value);
for (const [id, role] of [["input", "input"], ["background-file", "background"]]) {
  $(id).onchange = () => {
    if ($(id).files.length) openFiles(role, $(id).files);
    $(id).value = ""; // so that choosing the same file again is a change
  };
}

for (const type of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(type, (event) => {
    event.preventDefault();
    const role = event.target.closest?.("#background-picker, #background-prompt") ? "background" : "input";
    document.body.dataset.dropRole = type === "dragover" ? role : "";
    if (type === "drop" && event.dataTransfer.files.length) openFiles(role, event.dataTransfer.files);
  });
}

connectToServer();
