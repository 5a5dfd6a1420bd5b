package main

func Example() {
	main()
	// Output:
	// acme/1 is at partition 0, offset 0
	// acme's total is 30 before offset 1
	// acme/2 is at partition 0, offset 1
	// acme's total is 42 before offset 2
	// acme/1 is at partition 0, offset 2
	// acme's total is 37 before offset 3
}
