// Not a module, so that it runs before the first paint.
if (localStorage.theme) document.documentElement.dataset.theme = localStorage.theme;
