package main

func Example() {
	main()
	// Output:
	// wrote 5 records; 3 are left after compaction
	// beta = on
	// theme = dark
	// live change: beta went from on to off
}
