package main

func Example() {
	main()
	// Output:
	// /home has 101 hits at version 0:100 after 0 conflicts
}
