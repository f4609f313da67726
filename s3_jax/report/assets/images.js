// A sample's image: its embedded thumbnail, or its original file where the page can reach that.

const MAX_PIXELATED_SIZE = 16;
const failedUrls = new Set();

const hasThumbnail = (sample) => sample.index in gallery.thumbnails;
const getThumbnailUrl = (sample) => `data:image/webp;base64,${gallery.thumbnails[sample.index]}`;

/** `path` is a byte string: an absolute POSIX or Windows path, or a file: URL. */
function getFileUrl(path) {
  const escapeByte = (byte) => `%${byte.charCodeAt(0).toString(16).padStart(2, "0")}`;
  if (path.startsWith("file://")) return path;
  const posixPath = path.startsWith("/") ? path : `/${path.replaceAll("\\", "/")}`;
  return `file://${posixPath.replace(/[^\w/.:-]/g, escapeByte)}`;
}

/**
 * The URL that is to this page as `fileUrl` is to the file that was written. Undefined if that is
 * above the server's root, where the browser would resolve it to another file.
 */
function getRelativeUrl(fileUrl) {
  const splitPath = (path) => path.split("/").filter(Boolean);
  // `unescape` decodes to bytes, whereas `decodeURIComponent` throws on invalid UTF-8.
  const directory = splitPath(getFileUrl(summary.directory)).map(unescape);
  const segments = splitPath(fileUrl);
  const firstDifference = directory.findIndex(
    (segment, index) => segment !== unescape(segments[index]),
  );
  const commonCount = firstDifference < 0 ? directory.length : firstDifference;
  const parentCount = directory.length - commonCount;
  if (parentCount > location.pathname.split("/").length - 2) return undefined;
  const path = `./${"../".repeat(parentCount)}${segments.slice(commonCount).join("/")}`;
  return new URL(path, location.href).href;
}

/** The URLs at which the original may be. A notebook's inline frame has none. */
function listOriginalUrls(sample) {
  if (!sample.hasFile || !/^(file|https?):$/.test(location.protocol)) return [];
  const fileUrl = getFileUrl(sample.pathCell);
  const absoluteUrl = location.protocol === "file:" && new URL(fileUrl).href;
  return [...new Set([absoluteUrl, getRelativeUrl(fileUrl)])].filter(Boolean);
}

function createImageElement(alt, properties) {
  const image = createElement("img", { alt, ...properties });
  image.addEventListener("load", () => {
    const size = Math.max(image.naturalWidth, image.naturalHeight);
    image.classList.toggle("pixelated", size <= MAX_PIXELATED_SIZE);
  });
  return image;
}

/** An image that tries each of the original's URLs, and calls `onFailure` if none loads. */
function createOriginalImage(sample, properties, onFailure) {
  const urls = listOriginalUrls(sample).filter((url) => !failedUrls.has(url));
  if (!urls.length) return undefined;
  const image = createImageElement(sample.name, { decoding: "async", ...properties, src: urls[0] });
  image.onerror = () => {
    failedUrls.add(urls.shift());
    if (urls.length) image.src = urls[0];
    else onFailure(image);
  };
  return image;
}

function createPlaceholder() {
  const title = "The page has no thumbnail of this image, and cannot load its file.";
  return createElement("span", { className: "placeholder muted", title }, "no image");
}

/** The thumbnail, or else the original, or else a placeholder. */
function createPreview(sample) {
  if (hasThumbnail(sample)) {
    return createImageElement(sample.name, { decoding: "async", src: getThumbnailUrl(sample) });
  }
  const showPlaceholder = (image) => image.replaceWith(createPlaceholder());
  return createOriginalImage(sample, { loading: "lazy" }, showPlaceholder) ?? createPlaceholder();
}

/** Shows the thumbnail in `container` at once, and the original when it has loaded. */
function showLargeImage(container, sample, onOriginalLoaded) {
  const preview = hasThumbnail(sample) ? createPreview(sample) : createPlaceholder();
  container.replaceChildren(preview);
  const original = createOriginalImage(sample, {}, () => {});
  original?.addEventListener("load", () => {
    if (!preview.isConnected) return; // another sample is shown by now
    preview.replaceWith(original);
    onOriginalLoaded?.(original);
  });
}
