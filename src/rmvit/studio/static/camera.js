// Camera mode: sends frames to the server, and displays each result with its own input frame.
import { $, onServerEvent, showError, sendMessage, session, showPreview } from "./page.js";
import { decodePreview } from "./protocol.js";

const MAX_PENDING_FRAMES = 2; // one is matted while the next is encoded
const CAMERA_ERROR_MESSAGES = {
  NotAllowedError: "The camera is blocked. Allow it for this page in the browser, then start it again.",
  NotFoundError: "No camera was found.",
  NotReadableError: "The camera is in use by another program.",
};

let stream = null;
const pendingFrames = []; // awaiting results, oldest first
let latencySamples = []; // display time and latency of the last second's results

// A worker's timer is not throttled while the page is hidden, for example behind OBS.
const worker = new Worker("/capture_worker.js");
const video = Object.assign(document.createElement("video"), { muted: true, playsInline: true });
let isEncoding = false;

worker.onmessage = async () => {
  if (!stream || isEncoding || pendingFrames.length >= MAX_PENDING_FRAMES) return;
  if (video.readyState < video.HAVE_CURRENT_DATA || !video.videoWidth) return; // the frame would be empty
  isEncoding = true;
  const [startTime, sourceStream] = [performance.now(), stream];
  const scale = Math.min(1, 1280 / Math.max(video.videoWidth, video.videoHeight));
  const canvas = new OffscreenCanvas(video.videoWidth * scale, video.videoHeight * scale);
  canvas.getContext("2d", { willReadFrequently: true }).drawImage(video, 0, 0, canvas.width, canvas.height);
  const bitmap = canvas.transferToImageBitmap();
  const jpeg = await encodeJpeg(bitmap);
  if (stream === sourceStream) {
    pendingFrames.push({ bitmap, startTime, sourceStream });
    sendMessage(jpeg);
  }
  isEncoding = false;
};

// Runs in the worker, because the main thread encodes only when it is idle.
function encodeJpeg(bitmap) {
  const channel = new MessageChannel();
  worker.postMessage(bitmap, [channel.port2]);
  return new Promise((resolve) => (channel.port1.onmessage = ({ data }) => resolve(data)));
}

// If true, the server's next preview is the response to a camera frame.
export function hasPendingFrames() {
  return pendingFrames.length > 0;
}

export async function handlePreview(data) {
  const frame = pendingFrames.shift();
  const result = await decodePreview(data);
  if (frame.sourceStream !== stream) return;
  showPreview({ ...result, original: frame.bitmap });
  const now = performance.now();
  latencySamples = [...latencySamples.filter(({ time }) => time > now - 1000), { time: now, latency: now - frame.startTime }];
  const latency = latencySamples.reduce((sum, sample) => sum + sample.latency, 0) / latencySamples.length;
  $("camera-status").value = `${latencySamples.length} FPS · ${latency.toFixed(0)} ms latency`;
}

export function stopCamera() {
  if (!stream) return;
  stream.getTracks().forEach((track) => track.stop());
  stream = video.srcObject = null;
  sendMessage({ type: "stop" });
  $("start").textContent = "Start camera";
  $("camera-status").value = "";
  showPreview();
}

$("start").onclick = async () => {
  if (stream) return stopCamera();
  showError();
  try {
    const constraints = { width: 1280, height: 720, frameRate: 30 };
    const newStream = await navigator.mediaDevices.getUserMedia({ video: constraints });
    // The user may have changed mode during the permission prompt.
    if (stream || !session.isConnected || $("start").offsetParent === null) return newStream.getTracks().forEach((track) => track.stop());
    stream = video.srcObject = newStream;
    stream.getVideoTracks()[0].onended = () => (stopCamera(), showError("The camera was disconnected."));
    $("start").textContent = "Stop camera";
    await video.play();
  } catch (error) {
    stopCamera();
    showError(CAMERA_ERROR_MESSAGES[error.name] ?? `The camera did not start: ${error.message}`);
  }
};

onServerEvent("change", () => ($("start").disabled = !session.isConnected));
onServerEvent("close", () => {
  pendingFrames.length = 0;
  stopCamera();
});
onServerEvent("error", ({ request }) => {
  if (request !== "camera") return;
  pendingFrames.shift();
  stopCamera();
});
