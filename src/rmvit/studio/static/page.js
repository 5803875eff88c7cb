// Shared by the camera and file modes: the WebSocket, uploads, the viewport and error messages.
import { openSocket, drawImage } from "./protocol.js";

const RECONNECT_DELAY_MS = 1000;

export const $ = (id) => document.getElementById(id);
const serverEvents = new EventTarget(); // one event per message type; binary ones are "preview"
// `key` and `limit` are from the server's "hello" message, and `state` is its latest "state" message.
export const session = { state: {}, isConnected: false, uploadCount: 0 };
let socket = null;
let uploadQueue = new Promise((resolve) => onServerEvent("hello", resolve));

function dispatchServerEvent(type, detail) {
  serverEvents.dispatchEvent(new CustomEvent(type, { detail }));
}

// Reads or writes the workspace's key. Storage throws if the browser blocks site data.
function accessKey(storageName, key) {
  try {
    return (key ? window[storageName].setItem("workspace", key) : window[storageName].getItem("workspace")) ?? "";
  } catch {
    return "";
  }
}

function setState(state) {
  const previousState = session.state;
  session.state = state;
  if (state.input && state.input.id !== previousState.input?.id) accessKey("localStorage", session.key);
  dispatchServerEvent("change", previousState);
}

function handleHello(hello) {
  const previousKey = session.key ?? accessKey("sessionStorage");
  const hasLostFiles = previousKey !== hello.key && (session.state.input || session.state.background);
  Object.assign(session, { key: hello.key, limit: hello.limit, isConnected: true });
  accessKey("sessionStorage", hello.key);
  showError(hasLostFiles ? "The studio has restarted. Choose your files again." : "");
  setState(hello.state);
}

export function connectToServer() {
  const query = new URLSearchParams({ key: session.key ?? accessKey("sessionStorage"), recent: accessKey("localStorage") });
  socket = openSocket(`/session?${query}`);
  socket.onmessage = ({ data }) => {
    const message = typeof data === "string" ? JSON.parse(data) : { type: "preview", data };
    if (message.type === "state") return setState(message);
    dispatchServerEvent(message.type, message);
    if (message.type === "hello") handleHello(message);
  };
  socket.onclose = () => {
    session.isConnected = false;
    dispatchServerEvent("close");
    dispatchServerEvent("change", session.state);
    showError("The studio has stopped. Run rmvit studio, and this page will reconnect.");
    setTimeout(connectToServer, RECONNECT_DELAY_MS);
  };
}

// Besides the message types, "close" reports a disconnection, and "change" any change of `session`.
export function onServerEvent(type, handler) {
  serverEvents.addEventListener(type, (event) => handler(event.detail));
}

export function sendMessage(message) {
  if (socket.readyState !== WebSocket.OPEN) return;
  socket.send(message instanceof Blob ? message : JSON.stringify(message));
}

// `request` is the type of the request that failed, for `clearError`.
export function showError(text = "", request = "") {
  setText($("message"), text);
  $("message").dataset.request = request;
}

export function clearError(request) {
  if ($("message").dataset.request === request) showError();
}

// Skips an unchanged text, which a screen reader would announce again.
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

// Displays a result and its original, or the placeholder if called without arguments.
export function showPreview({ image, mask, original } = {}) {
  drawImage($("after"), image, mask);
  drawImage($("before"), original);
  $("compare").hidden = !image;
  $("placeholder").hidden = Boolean(image);
}

async function sendFile(role, file) {
  if (file.size > session.limit) return showError(`${file.name} exceeds ${session.limit / 1e9} GB; use rmvit convert`);
  try {
    const url = `/sessions/${session.key}/${role}?name=${encodeURIComponent(file.name)}`;
    const { error } = await (await fetch(url, { method: "PUT", body: file })).json();
    if (error) showError(error);
  } catch {
    if (session.isConnected) showError(`${file.name} could not be read.`);
  }
}

// Uploads run in order, so that the file chosen last wins. The result arrives as a state change.
export async function uploadFile(role, file) {
  if (session.key && !session.isConnected) return;
  showError();
  session.uploadCount++;
  dispatchServerEvent("change", session.state);
  await (uploadQueue = uploadQueue.then(() => sendFile(role, file)));
  session.uploadCount--;
  dispatchServerEvent("change", session.state);
}

addEventListener("beforeunload", (event) => session.uploadCount && event.preventDefault());
