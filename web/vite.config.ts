import { defineConfig } from "vite";

export default defineConfig({
  build: {
    outDir: "../src/geosam3d/app/static",
    emptyOutDir: true,
    license: { fileName: "licenses.md" },
    reportCompressedSize: false,
    chunkSizeWarningLimit: 8000, // Spark carries its WebAssembly inline
  },
});
