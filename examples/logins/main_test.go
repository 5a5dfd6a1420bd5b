package main

func Example() {
	main()
	// Output:
	// bob has timed out
	// cookie-1 is ada
	// cookie-2 is nobody
}
