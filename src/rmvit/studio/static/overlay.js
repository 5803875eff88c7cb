import { openSocket, drawImage, decodePreview } from "./protocol.js";

const canvas = document.querySelector("canvas");

function connectOverlay() {
  const socket = openSocket("/overlay");
  socket.onmessage = async ({ data }) => {
    const { image, mask } = await decodePreview(data);
    drawImage(canvas, image, mask);
    socket.send("ack");
  };
  socket.onclose = () => {
    drawImage(canvas);
    setTimeout(connectOverlay, 1000);
  };
}

connectOverlay();
