// Web worker for the camera: posts a timer message at 30 Hz, and encodes frames as JPEG.
setInterval(() => postMessage(null), 1000 / 30);

onmessage = async ({ data: bitmap, ports: [reply] }) => {
  const canvas = new OffscreenCanvas(bitmap.width, bitmap.height);
  canvas.getContext("bitmaprenderer").transferFromImageBitmap(bitmap);
  reply.postMessage(await canvas.convertToBlob({ type: "image/jpeg", quality: 0.9 }));
};
