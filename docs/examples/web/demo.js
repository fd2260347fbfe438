// Finds the person in a photograph or the camera's frames, and draws another background behind them.

/** @import { Model } from "./model.js" */
import { load } from "./model.js";

const SIDE = 256;
const WIDEST_VIEW = 1280;
// The frame time shown is the median of so many.
const TIMED_FRAMES = 30;

/** @type {(query: string) => any} */
const $ = (query) => document.querySelector(query);
const context = (/** @type {HTMLCanvasElement} */ canvas, options = {}) => /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d", options));
const square = () => Object.assign(document.createElement("canvas"), { width: SIDE, height: SIDE });

const view = context($("#view"));
const small = context(square(), { willReadFrequently: true });
const video = Object.assign(document.createElement("video"), { muted: true, playsInline: true });
const pixels = new Float32Array(SIDE * SIDE * 3);
/** @type {number[]} */
let times = [];
/** @type {ImageBitmap} */
let photograph;

/** Gives a canvas that is opaque where the person is. */
function segment(/** @type {Model} */ model, /** @type {CanvasImageSource} */ picture) {
  small.clearRect(0, 0, SIDE, SIDE);
  small.drawImage(picture, 0, 0, SIDE, SIDE);
  const image = small.getImageData(0, 0, SIDE, SIDE);
  for (let n = 0; n < pixels.length; n++) pixels[n] = image.data[n + Math.floor(n / 3)] / 255;

  const start = performance.now();
  const [mask] = Object.values(model.run({ [model.inputs[0].name]: pixels }));
  times = [performance.now() - start, ...times.slice(0, TIMED_FRAMES - 1)];
  $("#frame").textContent = `${times.toSorted((a, b) => a - b)[(times.length - 1) >> 1].toFixed(1)} ms`;

  for (let n = 0; n < SIDE * SIDE; n++) image.data[4 * n + 3] = 255 * Number(mask.data[n]);
  small.putImageData(image, 0, 0);
  return small.canvas;
}

function draw(/** @type {Model} */ model) {
  const [picture, across, down] = video.srcObject ? [video, video.videoWidth, video.videoHeight] : [photograph, photograph.width, photograph.height];
  const scale = Math.min(1, WIDEST_VIEW / Math.max(across, down));
  const { width, height } = Object.assign(view.canvas, { width: across * scale, height: down * scale });
  view.drawImage(segment(model, picture), 0, 0, width, height);
  view.globalCompositeOperation = "source-in";
  view.drawImage(picture, 0, 0, width, height);
  view.globalCompositeOperation = "destination-over";
  if ($("#background").value === "blur") {
    view.filter = `blur(${width / 50}px)`;
    view.drawImage(picture, -width / 20, -height / 20, width * 1.1, height * 1.1);
  } else if ($("#background").value === "colour") {
    view.fillStyle = view.createLinearGradient(0, 0, width, height);
    view.fillStyle.addColorStop(0, "#2563eb");
    view.fillStyle.addColorStop(1, "#14b8a6");
    view.fillRect(0, 0, width, height);
  }
}

function stopCamera() {
  /** @type {MediaStream | null} */ (video.srcObject)?.getTracks().forEach((track) => track.stop());
  video.srcObject = null;
  $("#camera").textContent = "Start the camera";
}

async function startCamera(/** @type {Model} */ model) {
  const stream = (video.srcObject = await navigator.mediaDevices.getUserMedia({ video: { facingMode: "user" } }));
  $("#camera").textContent = "Stop the camera";
  await video.play();
  while (video.srcObject === stream) {
    draw(model);
    await new Promise(requestAnimationFrame);
  }
}

async function show(/** @type {Model} */ model, /** @type {Blob} */ file) {
  photograph = await createImageBitmap(file).catch(() => Promise.reject(new Error("This browser cannot read that file as a picture.")));
  stopCamera();
  draw(model);
}

/** Puts an action's failure on the page. */
async function attempt(/** @type {() => unknown} */ action) {
  $("#message").textContent = "";
  try {
    await action();
  } catch (error) {
    $("#message").textContent = /** @type {Error} */ (error).message;
  }
}

attempt(async () => {
  const sample = fetch("photo.png").then((response) => response.blob());
  const model = await load({ onProgress: ({ loaded, total }) => ($("progress").value = loaded / total) });
  await show(model, await sample);
  $("progress").remove();
  $("#first").textContent = `${performance.now().toFixed(0)} ms`;
  $("#threads").textContent = model.threads;
  const resources = /** @type {PerformanceResourceTiming[]} */ (performance.getEntriesByType("resource"));
  const bytes = resources.filter(({ name }) => /\/model\.[^/]*$/.test(name)).reduce((sum, file) => sum + file.encodedBodySize, 0);
  $("#fetched").textContent = `${(bytes / 1000).toFixed(0)} kB`;

  $("#choose").onclick = () => $("#file").click();
  $("#file").onchange = () => attempt(() => $("#file").files.length && show(model, $("#file").files[0]));
  $("#camera").onclick = () => attempt(() => (video.srcObject ? (stopCamera(), draw(model)) : startCamera(model)));
  $("#background").onchange = () => attempt(() => draw(model));
  $("#choose").disabled = $("#camera").disabled = false;
});
