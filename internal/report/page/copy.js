// The clipboard API exists only on HTTPS and localhost. Elsewhere the text is selected and copied the old way.
document.addEventListener("click", async (event) => {
  const button = event.target.closest("[data-copy]");
  if (!button) return;
  const source = button.previousElementSibling;
  let copied = true;
  try {
    await navigator.clipboard.writeText(source.textContent);
  } catch {
    getSelection().selectAllChildren(source);
    copied = document.execCommand("copy");
  }
  button.dataset.busy = "";
  button.textContent = copied ? "Copied" : "Selected";
  setTimeout(() => {
    button.textContent = "Copy";
    delete button.dataset.busy;
  }, 2000);
});

// Paper has no way to open a folded table.
addEventListener("beforeprint", () => {
  for (const fold of document.querySelectorAll("section:not(#trials) details")) fold.open = true;
});
