// A figure may be too wide for a phone, so each is a link to itself at full size.
document.addEventListener("DOMContentLoaded", () => {
  for (const image of document.querySelectorAll("article img:not(a img, .browser img)")) {
    const link = Object.assign(document.createElement("a"), { href: image.src });
    link.title = "Open at full size";
    image.replaceWith(link);
    link.append(image);
  }
});
