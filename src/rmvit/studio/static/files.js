// File mode: previews one file, and displays the state of its conversion on the server.
import { $, clearError, onServerEvent, sendMessage, session, setText, showError, showPreview } from "./page.js";
import { decodePreview } from "./protocol.js";

const FORMATS = {
  // Each entry is [extension, label, supportsAlpha].
  video: [["mp4", "MP4", false], ["mov", "ProRes 4444 MOV", true], ["webm", "WebM", true], ["gif", "GIF", false]],
  still: [["png", "PNG", true], ["webp", "WebP", true], ["jpg", "JPEG", false]],
};

const fields = $("settings").elements;
let isPreviewPending = false;
let isPreviewStale = false; // the settings changed after the pending request was sent
let restoredTime = null; // the input's id and the slider's position, from the "hello" message

const hasPreview = () => session.isConnected && session.state.input && fields.mode.value === "file";

export function requestPreview() {
  if (!hasPreview()) return;
  const seconds = $("time").valueAsNumber;
  $("timestamp").value = session.state.input.still ? "" : `${seconds.toFixed(2)} s`;
  isPreviewStale = isPreviewPending;
  if (!isPreviewPending) sendMessage({ type: "preview", seconds, format: $("format").value });
  isPreviewPending = true;
}

function finishPreview() {
  isPreviewPending = false;
  if (isPreviewStale) requestPreview();
}

export async function handlePreview(data) {
  const preview = await decodePreview(data);
  if (hasPreview()) showPreview(preview);
  clearError("preview");
  finishPreview();
}

// Selects the user's last choice if the input and the background allow it, or else the first format.
function updateFormats() {
  const isTransparent = fields.background.value === "transparent";
  const formats = FORMATS[session.state.input?.still ? "still" : "video"].filter(([, , supportsAlpha]) => supportsAlpha || !isTransparent);
  const extensions = formats.map(([extension]) => extension);
  // Replacing the options would close the open list on each progress message.
  if (String(extensions) !== String([...$("format").options].map(({ value }) => value))) {
    $("format").replaceChildren(...formats.map(([extension, label]) => new Option(label, extension)));
  }
  $("format").selectedIndex = Math.max(0, extensions.indexOf(fields.preferredFormat.value));
}

export function updateControls() {
  const { state, isConnected, uploadCount } = session;
  const { input, queued, background, result, progress } = isConnected ? state : { input: state.input };
  const isUploading = isConnected && (uploadCount > 0 || state.is_uploading);
  const needsBackground = fields.background.value === "file" && !background;
  updateFormats();
  setText($("name"), input?.name ?? "");
  setText($("file-placeholder"), input ? "Loading the preview…" : "Drop a video or photo here.");
  $("export").hidden = $("remove").hidden = !input;
  $("time").hidden = $("timestamp").hidden = !input || input.still;
  $("input").disabled = !isConnected;
  $("remove").disabled = !isConnected || isUploading || Boolean(progress);
  $("convert").disabled = $("remove").disabled || needsBackground;
  $("cancel").hidden = $("progress").hidden = !progress;
  if (progress?.total) $("progress").value = progress.frames / progress.total;
  else $("progress").removeAttribute("value");
  $("conversion-status").value = progress?.frames ? `${progress.frames} frames · ${progress.fps.toFixed(0)} FPS` : "";
  setText($("upload-status"), isUploading ? "Reading…" : queued ? `Queued: ${queued.name} opens after this conversion.` : "");
  $("download").hidden = !result || Boolean(progress);
  $("download").href = `/sessions/${session.key}/result`;
  setText($("download"), result ? `Download ${result.name}` : "");
  $("stale").hidden = $("download").hidden || !(result.is_stale || result.format !== $("format").value);
}

function resetSlider(input) {
  // Half a step of margin keeps rounding errors from excluding the last frame.
  const value = restoredTime?.id === input.id ? restoredTime.seconds : 0;
  Object.assign($("time"), { max: input.seconds - input.step / 2, step: input.step, value });
}

$("time").oninput = requestPreview;
$("remove").onclick = () => (showError(), sendMessage({ type: "remove" }), $("input").focus());
$("cancel").onclick = () => sendMessage({ type: "cancel" });
$("convert").onclick = () => (showError(), sendMessage({ type: "convert", format: $("format").value }));

onServerEvent("hello", ({ state, seconds }) => (restoredTime = { id: state.input?.id, seconds }));
onServerEvent("error", ({ request }) => request === "preview" && finishPreview());
onServerEvent("close", () => (isPreviewPending = false));
onServerEvent("change", (previousState) => {
  const { input, background, progress, result, error } = session.state;
  const focusedElement = document.activeElement;
  updateControls();
  const hasNewInput = input?.id !== previousState.input?.id;
  if (hasNewInput && input) resetSlider(input);
  if (hasNewInput && fields.mode.value === "file") showPreview();
  if (hasNewInput || background?.id !== previousState.background?.id) requestPreview();
  if (error && error !== previousState.error) showError(error);
  // Move the focus only from a button that has just become unavailable.
  if (progress && focusedElement === $("convert")) $("cancel").focus();
  if (!progress && focusedElement === $("cancel")) $(result && !error ? "download" : "convert").focus();
});
