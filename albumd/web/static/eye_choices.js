// A refused donor has no preview, so a choice is enabled when its image loads, and removed if that fails.
document.addEventListener("load", (event) => event.target.closest?.(".eye-row button")?.removeAttribute("aria-disabled"), true);
document.addEventListener("error", (event) => event.target.closest?.(".eye-row li")?.remove(), true);
