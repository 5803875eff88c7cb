// Decodes and draws the server's previews. encode_preview in protocol.py defines their format.

export function openSocket(path) {
  const socket = new WebSocket(`ws://${location.host}${path}`);
  socket.binaryType = "arraybuffer";
  return socket;
}

// Resolves to three ImageBitmaps. An empty part is null.
export async function decodePreview(buffer) {
  const parts = [];
  for (let offset = 0; offset < buffer.byteLength; ) {
    const length = new DataView(buffer).getUint32(offset);
    parts.push(length ? createImageBitmap(new Blob([new Uint8Array(buffer, offset + 4, length)])) : null);
    offset += 4 + length;
  }
  const [image, mask, original] = await Promise.all(parts);
  return { image, mask, original };
}

// Draws `image` with the optional alpha `mask`, and closes both. Without `image`, clears `canvas`.
export function drawImage(canvas, image, mask) {
  const context = canvas.getContext("2d");
  if (image && (canvas.width !== image.width || canvas.height !== image.height)) {
    canvas.width = image.width;
    canvas.height = image.height;
  }
  context.clearRect(0, 0, canvas.width, canvas.height);
  for (const [layer, operation] of [[image, "source-over"], [mask, "destination-in"]]) {
    if (!layer) continue;
    context.globalCompositeOperation = operation;
    context.drawImage(layer, 0, 0);
    layer.close();
  }
}
