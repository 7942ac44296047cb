package workload

import (
	"bytes"
	"encoding/base64"
	"image"
	"image/color"
	"image/png"
	"math/rand/v2"
)

// A multiple of the patch sizes of the common vision encoders: 14, 16, 28 and 32.
const imageSide = 448

// randomImage draws overlapping rectangles, as a PNG data URL. Each is new, so no server's image cache is hit.
func randomImage(r *rand.Rand) string {
	const colours = 32
	palette := make(color.Palette, colours)
	for i := range palette {
		palette[i] = color.RGBA{uint8(r.Uint32()), uint8(r.Uint32()), uint8(r.Uint32()), 255}
	}
	canvas := image.NewPaletted(image.Rect(0, 0, imageSide, imageSide), palette)
	for colour := 1; colour < colours; colour++ {
		x, y := r.IntN(imageSide), r.IntN(imageSide)
		box := image.Rect(x, y, x+20+r.IntN(140), y+20+r.IntN(140)).Intersect(canvas.Rect)
		line := bytes.Repeat([]byte{byte(colour)}, box.Dx())
		for row := box.Min.Y; row < box.Max.Y; row++ {
			copy(canvas.Pix[canvas.PixOffset(box.Min.X, row):], line)
		}
	}
	var encoded bytes.Buffer
	_ = (&png.Encoder{CompressionLevel: png.BestSpeed}).Encode(&encoded, canvas) // a valid image into memory cannot fail
	return "data:image/png;base64," + base64.StdEncoding.EncodeToString(encoded.Bytes())
}
